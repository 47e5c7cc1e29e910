"""The layers' call conventions, parameters and `convert`."""

import copy
import io
import pickle

import pytest

pytest.importorskip("torch")

import torch
from torch.nn.utils import parametrizations, parametrize, prune
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence

import rnnops
from support.torch_devices import needs_gpu, on_each_device, skip_if_gpu_lacks
from support.torch_layers import assert_close, assert_like_torch, flat, make, twin_of

LAYERS = {
    "lstm": ("LSTM", {}),
    "lstm-everything": (
        "LSTM",
        {"num_layers": 3, "bidirectional": True, "proj_size": 3, "batch_first": True},
    ),
    "lstm-no-bias": ("LSTM", {"num_layers": 2, "bias": False}),
    "gru": ("GRU", {"batch_first": True}),
    "gru-stack-both": ("GRU", {"num_layers": 2, "bidirectional": True}),
    "tanh": ("RNN", {}),
    "relu": ("RNN", {"num_layers": 2, "nonlinearity": "relu"}),
}
IMPLS = {"cpu": "native", "cuda": "cuda"}
each_layer = pytest.mark.parametrize(("kind", "options"), LAYERS.values(), ids=LAYERS)


def states_for(layer, *batch):
    rows = (layer.num_layers * (1 + layer.bidirectional), *batch)
    widths = [layer.proj_size or layer.hidden_size, layer.hidden_size]
    return [torch.randn(*rows, width) for width in widths[: 1 + (layer.mode == "LSTM")]]


@on_each_device
@each_layer
def test_batches_with_and_without_states(kind, options, device):
    layer = make(kind, device, **options)
    x = torch.randn(6, 4, 5)
    assert_like_torch(layer, x)
    assert_like_torch(layer, x, states_for(layer, 6 if layer.batch_first else 4))


@on_each_device
@each_layer
def test_unbatched_input(kind, options, device):
    layer = make(kind, device, **options)
    assert_like_torch(layer, torch.randn(6, 5))
    assert_like_torch(layer, torch.randn(6, 5), states_for(layer))


@on_each_device
@each_layer
@pytest.mark.parametrize("lengths", [[5, 3, 3, 1], [2, 5, 1, 4]], ids=["sorted", "unsorted"])
def test_packed_sequences(kind, options, device, lengths):
    layer = make(kind, device, **options)

    def pack(x):
        return pack_padded_sequence(x, lengths, enforce_sorted=lengths[0] == 5)

    x = torch.randn(6, 4, 5)
    assert_like_torch(layer, x, states_for(layer, 4), pack)
    packed = pack(x.to(device))
    assert all(ours is given for ours, given in zip(layer(packed)[0][1:], packed[1:], strict=True))


@on_each_device
def test_strided_input(device):
    layer = make("LSTM", device)
    assert_like_torch(layer, torch.randn(10, 4, 6), wrap=lambda x: x.permute(2, 1, 0)[:, :, ::2])


@each_layer
def test_one_seed_gives_the_parameters_of_torch_nn(kind, options):
    ours = make(kind, "cpu", **options).state_dict()
    torch.manual_seed(0)
    theirs = getattr(torch.nn, kind)(5, 8, **options).state_dict()
    assert list(ours) == list(theirs)
    assert_close(ours.values(), theirs.values(), 0)


def test_positional_arguments_are_those_of_torch_nn():
    layer = rnnops.torch.RNN(5, 8, 2, "relu", False, True, threads=1)
    assert repr(layer) == "RNN(5, 8, num_layers=2, bias=False, batch_first=True, threads=1)"
    assert layer.nonlinearity == "relu"


def step_optimiser(layer, **options):
    """It changes one value, which a frozen layer does not watch."""
    layer.zero_grad(set_to_none=False)
    layer.weight_hh_l0.grad[0, 1] = 1
    torch.optim.SGD(layer.parameters(), 1.0, **options).step()


def transpose_in_place(layer):
    """The address and the shape stay, so only the strides tell."""
    layer.weight_hh_l0.data = layer.weight_hh_l0.data.t()


CHANGES = {
    "optimiser": step_optimiser,
    "fused-optimiser": lambda layer: step_optimiser(layer, fused=True),
    "one-value": lambda layer: layer.weight_hh_l0[0, 1].add_(1),
    "to": lambda layer: layer.bfloat16().float(),
    "assign": lambda layer: layer.load_state_dict(
        {name: -each for name, each in layer.state_dict().items()}, assign=True
    ),
    "prune": lambda layer: (
        prune.l1_unstructured(layer, "bias_hh_l0", 0.5) and prune.remove(layer, "bias_hh_l0")
    ),
    "load_state_dict": lambda layer: layer.load_state_dict(torch.nn.RNN(5, 8).state_dict()),
    "write-through-data": lambda layer: layer.weight_hh_l0.data.mul_(-2),
    "replace-data": lambda layer: setattr(layer.bias_ih_l0, "data", layer.bias_ih_l0.data + 1),
    "replace-parameter": lambda layer: setattr(
        layer, "weight_ih_l0", torch.nn.Parameter(layer.weight_ih_l0 * 3)
    ),
    "transpose": transpose_in_place,
}


@on_each_device
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_weights_are_never_stale(change, frozen, device):
    if (change, frozen, device) == ("write-through-data", True, "cuda"):
        pytest.skip("a frozen layer watches values only on the CPU")
    layer, x = make("RNN", device, frozen=frozen), torch.randn(4, 2, 5)
    calls = [x.to(device), torch._neg_view(-x.to(device))]  # by the shortcut, and not
    layer(calls[0])[0].sum().backward()
    with torch.no_grad():
        before = [layer(each)[1] for each in calls]
        CHANGES[change](layer)
        after = [layer(each)[1] for each in calls]
    assert not torch.allclose(after[0], before[0])
    assert_close(after, [twin_of(layer)(x.double())[1]] * 2)
    assert_like_torch(layer, x)


@on_each_device
def test_functional_call_uses_the_weights_it_is_given(device):
    layer, x = make("GRU", device), torch.randn(4, 2, 5, device=device)
    other = rnnops.torch.GRU(5, 8, device=device, impl=IMPLS[device])
    own = flat(layer(x))
    assert_close(flat(torch.func.functional_call(layer, other.state_dict(), x)), flat(other(x)), 0)
    assert_close(flat(layer(x)), own, 0)


def save_and_load(layer):
    file = io.BytesIO()
    torch.save(layer, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@on_each_device
@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer)), save_and_load],
    ids=["deepcopy", "pickle", "torch.save"],
)
def test_a_copy_of_a_used_layer_is_on_its_own(duplicate, device):
    layer, x = make("LSTM", device, threads=1), torch.randn(4, 2, 5, device=device)
    before = flat(layer(x))
    other = duplicate(layer)
    layer.weight_hh_l0.data.zero_()
    assert (type(other), other.threads) == (rnnops.torch.LSTM, 1)
    assert_close(flat(other(x)), before, 0)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN", "LSTMCell", "GRUCell", "RNNCell"])
def test_a_pickle_names_the_public_class_and_no_file_of_the_package(kind):
    assert f"crnnops.torch\n{kind}\n".encode() in pickle.dumps(make(kind, "cpu"), protocol=2)


@on_each_device
def test_dropout_follows_the_seed_and_the_mode(device):
    layer, x = make("GRU", device, num_layers=2, dropout=0.5), torch.randn(4, 2, 5, device=device)
    torch.manual_seed(3)
    first, second = layer(x)[0], layer(x)[0]
    torch.manual_seed(3)
    with torch.no_grad():
        assert torch.equal(layer(x)[0], first)
    assert not torch.allclose(first, second)
    assert_like_torch(layer.eval(), x)


def test_float64_with_an_impl_needs_the_reference():
    layer, x = make("LSTM", "cpu").double(), torch.randn(4, 2, 5, dtype=torch.float64)
    with pytest.raises(rnnops.UnsupportedError, match='For float64, pass impl="reference"'):
        layer(x)
    layer.impl = "reference"
    assert_like_torch(layer, x, tolerance=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 2e-5), (torch.bfloat16, 5e-2)])
def test_a_chosen_precision_keeps_the_parameters_type(dtype, tolerance):
    layer = make("GRU", "cpu", precision="float32", dtype=dtype)
    assert_like_torch(layer, torch.randn(4, 2, 5), tolerance=tolerance)


@needs_gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-2), (torch.bfloat16, 8e-2)])
def test_16_bit_layers_on_cuda(dtype, tolerance):
    skip_if_gpu_lacks(str(dtype).removeprefix("torch."))
    layer = make("LSTM", "cuda", num_layers=2, dtype=dtype)
    assert_like_torch(layer, torch.randn(4, 2, 5), states_for(layer, 2), tolerance=tolerance)


@needs_gpu
def test_the_work_goes_on_the_current_cuda_stream():
    layer, x = make("LSTM", "cuda"), torch.randn(4, 2, 5)
    assert_like_torch(layer, x)  # so that nothing is left to compile
    torch.cuda.synchronize()

    def late(x):
        if x.is_cuda:
            torch.cuda._sleep(20_000_000)  # a kernel on another stream would not wait for this
        return x * 2

    with torch.cuda.stream(torch.cuda.Stream()):
        assert_like_torch(layer, x, wrap=late)


@needs_gpu
def test_cuda_tensors_do_not_mix_with_the_cpu():
    with pytest.raises(rnnops.InputError, match="input is on cpu; expected cuda"):
        make("GRU", "cuda")(torch.ones(1, 1, 5))
    with pytest.raises(rnnops.InputError, match="runs on the CPU"):
        make("GRU", "cuda", impl="reference")(torch.ones(1, 1, 5, device="cuda"))


@on_each_device
def test_autocast_input_is_taken_in_the_parameters_type(device):
    layer, x = make("GRU", device), torch.randn(4, 2, 5, device=device).bfloat16()
    with torch.autocast(device, torch.bfloat16):
        inside = flat(layer(x))
    assert_close(inside, flat(layer(x.float())), 0)


X, H = torch.ones(4, 2, 5), torch.ones(1, 2, 8)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("GRU", [torch.ones(4, 2, 6)], r"x has shape \(4, 2, 6\); expected \(steps, batch, 5\)"),
        ("GRU", [torch.ones(5)], r"x has shape \(5,\)"),
        ("GRU", [X.double()], "input has type torch.float64; expected torch.float32"),
        ("GRU", [X.numpy()], "input is a ndarray"),
        ("GRU", [X, (H, H)], "hx is a tuple; expected a Tensor"),
        ("GRU", [X, H[0]], r"h0 has shape \(2, 8\); expected \(1, 2, 8\)"),
        ("GRU", [X[:, 0], H], "expected 2 dimensions"),
        ("GRU", [pack_sequence([X[:, 0]], enforce_sorted=False), H], r"expected \(1, 1, 8\)"),
        ("GRUCell", [X], r"input has shape \(4, 2, 5\); expected \(batch, 5\) or \(5,\)"),
        ("GRUCell", [X[0], H[0, :1]], r"h0 has shape \(1, 1, 8\); expected \(1, 2, 8\)"),
        ("LSTM", [X, (H, H[:, :1])], r"c0 has shape \(1, 1, 8\)"),
        ("LSTM", [X, H], r"expected two Tensors \(h, c\)"),
    ],
)
@pytest.mark.parametrize("grad", [False, True])
def test_a_bad_argument_is_named(kind, arguments, message, grad):
    """Also where a good one would have gone to torch.nn, or by the shortcut."""
    impl = "native" if "expected \\(1, 1, 8" in message else None  # torch.nn takes that h0
    with torch.set_grad_enabled(grad), pytest.raises(rnnops.InputError, match=message):
        make(kind, "cpu", impl=impl)(*arguments)


@pytest.mark.parametrize("grad", [False, True])
def test_a_parameter_of_another_shape_never_reaches_a_kernel(grad):
    layer = make("GRU", "cpu").requires_grad_(grad)
    layer(X)
    layer.bias_hh_l0.data = layer.bias_hh_l0.data[:3]
    with pytest.raises(rnnops.InputError, match=r"bias_hh has shape \(3,\)"):
        layer(X)


@on_each_device
def test_convert_keeps_ties_hooks_and_the_optimiser(device):
    torch.manual_seed(0)
    first, second = torch.nn.GRU(8, 8, device=device), torch.nn.GRU(8, 8, device=device)
    second.weight_hh_l0 = first.weight_hh_l0
    model = torch.nn.ModuleDict({"a": first, "b": torch.nn.ModuleList([second, first])})
    optimiser, calls = torch.optim.SGD(model.parameters(), 0.1), []
    first.register_forward_hook(lambda module, *_: calls.append(module))
    names, x = list(model.state_dict()), torch.randn(4, 2, 8)
    twins = [twin_of(first), twin_of(second)]
    twins[1].weight_hh_l0 = twins[0].weight_hh_l0

    assert rnnops.torch.convert(model, threads=1, impl=IMPLS[device]) is model

    assert [(type(each), each.threads) for each in model["b"]] == [(rnnops.torch.GRU, 1)] * 2
    assert list(model.state_dict()) == names
    second(first(x.to(device))[0])[0].sum().backward()
    optimiser.step()
    twins[1](twins[0](x.double())[0])[0].sum().backward()
    torch.optim.SGD(torch.nn.ModuleList(twins).parameters(), 0.1).step()
    assert calls == [first]
    assert_close(model.parameters(), torch.nn.ModuleList(twins).parameters())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda layer: parametrizations.weight_norm(layer, "weight_hh_l0"),
        lambda layer: prune.l1_unstructured(layer, "weight_hh_l0", 0.5),
    ],
    ids=["weight_norm", "pruned"],
)
def test_convert_keeps_computed_weights(wrap):
    def train(prepare):
        torch.manual_seed(0)
        layer = prepare(wrap(torch.nn.LSTM(5, 8)))
        optimiser = torch.optim.SGD(layer.parameters(), 0.1)
        for _ in range(3):
            layer(X)[0].sum().backward()
            optimiser.step()
        return layer

    ours = train(lambda layer: rnnops.torch.convert(layer, impl="native"))
    assert isinstance(ours, rnnops.torch.LSTM)
    assert_close(ours.parameters(), train(lambda layer: layer).parameters())
    if parametrize.is_parametrized(ours):
        assert type(parametrize.remove_parametrizations(ours, "weight_hh_l0")) is rnnops.torch.LSTM


def test_convert_leaves_a_subclass_and_says_so():
    class Mine(torch.nn.LSTM):
        pass

    model = torch.nn.ModuleDict({"encoder": Mine(2, 2)})
    with pytest.warns(UserWarning, match="encoder is left as it is: Mine is a subclass"):
        rnnops.torch.convert(model)
    assert type(model["encoder"]) is Mine


def test_convert_says_when_there_was_nothing_to_convert():
    with pytest.warns(UserWarning, match="nothing to convert: this Linear has no"):
        rnnops.torch.convert(torch.nn.Linear(2, 2))


def test_revert_leaves_no_trace():
    kinds = [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN]
    kinds += [torch.nn.LSTMCell, torch.nn.GRUCell, torch.nn.RNNCell]
    model = torch.nn.ModuleList(kind(2, 2) for kind in kinds)
    attributes = [set(vars(each)) for each in model]
    rnnops.torch.convert(model, frozen=True)
    assert [type(each) for each in model] == [getattr(rnnops.torch, k.__name__) for k in kinds]
    assert rnnops.torch.revert(model) is model
    assert [type(each) for each in model] == kinds
    assert [set(vars(each)) for each in model] == attributes


@on_each_device
@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("LSTMCell", {}), ("GRUCell", {"bias": False}), ("RNNCell", {"nonlinearity": "relu"})],
)
def test_cells(kind, options, batch, device):
    cell = make(kind, device, **options)
    twin = getattr(torch.nn, kind)(5, 8, **options).to(device)
    twin.load_state_dict(cell.state_dict())
    x = torch.randn(*batch, 5, device=device, requires_grad=True)

    def results_of(module):
        with torch.no_grad():
            plain = module(x, module(x))
        state = module(x, module(x))
        parts = [*plain, *state] if kind == "LSTMCell" else [plain, state]
        loss = sum(each.square().sum() for each in parts)
        return [*parts, *torch.autograd.grad(loss, [x, *module.parameters()])]

    assert_close(results_of(cell), results_of(twin))
