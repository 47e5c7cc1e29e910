"""Whatever works on torch.nn works after `convert`, with the same result.

A layer that may not hand a call to torch.nn either gives that result too, or says why it cannot.
"""

import copy
import io

import pytest

pytest.importorskip("torch")

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.flop_counter import FlopCounterMode

import rnnops
from rnnops.torch import Recurrent, convert, revert
from support.torch_layers import assert_close, flat

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch has many about its older tools

ROWS, STEPS = 8, 8  # enough for a converted layer to choose the kernels


class Model(torch.nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.rnn = rnn

    def forward(self, x):
        return self.rnn(x)[0] * 2


class Steps(Model):
    def forward(self, x):
        rows = x.flatten(0, 1)
        return self.rnn(rows, self.rnn(rows))[0] * 2


MODELS = {
    "LSTM": lambda: Model(torch.nn.LSTM(2, 3, batch_first=True)),
    "GRU": lambda: Model(torch.nn.GRU(2, 3, bidirectional=True, batch_first=True)),
    "LSTMCell": lambda: Steps(torch.nn.LSTMCell(2, 3)),
}


def gradients_of(loss, model):
    return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


def exporting(model, x, strict=False):
    program = torch.export.export(model, (x,), strict=strict)
    return [program.module()(x + 1)]


def exporting_strictly(model, x):
    return exporting(model, x, strict=True)


def onnx_by_tracing(model, x):
    pytest.importorskip("onnx")
    torch.onnx.export(model, (x,), file := io.BytesIO(), dynamo=False)
    return run_onnx(file.getvalue(), model, x)


def onnx_by_export(model, x):
    pytest.importorskip("onnxscript")
    program = torch.onnx.export(model, (x,), dynamo=True, verbose=False)
    return run_onnx(program.model_proto.SerializeToString(), model, x)


def run_onnx(content, model, x):
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    graph = (proto := onnx.load_from_string(content)).graph
    assert {node.domain for node in graph.node} == {""}
    (y,) = ReferenceEvaluator(proto).run(None, {graph.input[0].name: (x + 1).numpy()})
    recurrent = sum(node.op_type in ("LSTM", "GRU") for node in graph.node)
    return [torch.from_numpy(y), torch.tensor([len(graph.node), recurrent])]


def tracing(model, x):
    with torch.no_grad():
        return [torch.jit.trace(model, x)(x + 1)]


def scripting(model, x):
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    return [torch.jit.load(io.BytesIO(file.getvalue()))(x), model(x)]


def fx(model, x):
    model.rnn.register_forward_pre_hook(lambda _, given: (given[0] + 1, *given[1:]))  # once only
    return [torch.fx.symbolic_trace(model)(x)]


def compiling(model, x):
    torch.compiler.reset()
    y = torch.compile(model, backend="eager", fullgraph=isinstance(model, Steps))(x)
    return [y, *gradients_of(y.sum(), model)]


def meta(model, x):
    y = model.to("meta")(x.to("meta"))
    return [torch.tensor([y.is_meta, *y.shape])]


def fake(model, x):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, torch.no_grad():
        shape = model(mode.from_tensor(x)).shape
    return [torch.tensor(shape)]


def counting_flops(model, x):
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        y = model(x)
    return [y, torch.tensor(counter.get_total_flops())]


def sharding(model, x):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    distributed = torch.distributed
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh, seen = init_device_mesh("cpu", (1,)), []
        fully_shard(model, mesh=mesh, reshard_after_forward=True)
        optimiser = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(3):
            optimiser.zero_grad()
            model(x).square().sum().backward()
            optimiser.step()
            with torch.no_grad():
                seen.append(model(x))
        return seen
    finally:
        distributed.destroy_process_group()


def functional_gradients(model, x):
    def loss(parameters):
        return torch.func.functional_call(model, parameters, x).square().sum()

    return torch.func.grad(loss)(dict(model.named_parameters())).values()


def mapping(model, x):
    with torch.no_grad():
        return [torch.func.vmap(model)(torch.stack([x, x + 1]))]


def forward_mode(model, x):
    with torch.backends.mkldnn.flags(enabled=False), torch.no_grad(), forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos())))


def batched_gradients(model, x):
    with torch.backends.mkldnn.flags(enabled=False):
        y = model(x.requires_grad_())
        return torch.autograd.grad(y, x, torch.randn(2, *y.shape), is_grads_batched=True)


def gradient_penalty(model, x):
    y = model(x.requires_grad_())
    (dx,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    return [dx, *gradients_of(dx.square().mean() + y.mean(), model)]


def in_float64(model, x):
    return trained_and_run(model.double(), x.double())


def in_bfloat16(model, x):
    return trained_and_run(model.bfloat16(), x.bfloat16())


def trained_and_run(model, x):
    gradients = gradients_of(model(x).square().mean(), model)
    with torch.no_grad():
        y = model(x)
    assert y.dtype is x.dtype
    return [y, *gradients]


def changing_in_place(model, x):
    given = x.requires_grad_() * 1
    y, h = model.rnn(given)
    given += y.relu_()[..., :2]  # a residual connection
    loss = given.square().sum() + h.mul_(2).sum()
    return torch.autograd.grad(loss, [x, *model.parameters()])


def resizing(model, x):
    with torch.no_grad():
        model(x)
    model(x)
    return [x.resize_(2 * ROWS, STEPS, 2)[:ROWS]]


# Each use, with the models that torch.nn itself supports it for.
ALL = tuple(MODELS)
USES = {
    exporting: ALL,
    exporting_strictly: ("GRU", "LSTMCell"),
    onnx_by_tracing: ALL,
    onnx_by_export: ("LSTM",),
    tracing: ALL,
    scripting: ALL,
    fx: ALL,
    compiling: ("GRU", "LSTMCell"),
    meta: ALL,
    fake: ALL,
    counting_flops: ALL,
    sharding: ALL,
    functional_gradients: ALL,
    mapping: ("GRUCell",),
    forward_mode: ALL,
    batched_gradients: ALL,
    gradient_penalty: ALL,
    in_float64: ALL,
    in_bfloat16: ALL,
    changing_in_place: ("GRU",),
    resizing: ("GRU",),
}
MODELS["GRUCell"] = lambda: Steps(torch.nn.GRUCell(2, 3))
NEED_ONLY_KERNELS = (fx, compiling, sharding, changing_in_place, resizing)


def outcome(use, kind, prepare):
    torch.manual_seed(0)
    model, x = MODELS[kind]().eval(), torch.randn(ROWS, STEPS, 2)
    prepare(model)
    with torch.no_grad():
        model(x)  # so that nothing that a used layer keeps can hide a fault
    torch.manual_seed(1)
    return list(use(model, x))


@pytest.fixture(scope="module")
def expected():
    known = {}

    def of(use, kind):
        if (use, kind) not in known:
            known[use, kind] = outcome(use, kind, lambda model: model)
        return known[use, kind]

    return of


@pytest.fixture(autouse=True)
def only_the_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.mark.parametrize(
    ("use", "kind"), [(use, kind) for use, kinds in USES.items() for kind in kinds]
)
def test_a_converted_model_gives_what_torch_nn_gives(use, kind, expected):
    got = outcome(use, kind, lambda model: convert(model, frozen=kind != "GRU"))
    assert_close(got, expected(use, kind), 3e-2 if use is in_bfloat16 else 2e-5)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_these_calls_are_large_enough_for_the_kernels(kind, monkeypatch):
    monkeypatch.delattr(getattr(torch.nn, kind), "forward")
    outcome(trained_and_run, kind, convert)


def with_an_impl(model):
    convert(model, impl="native")


def as_a_recurrent(model):
    state = model.rnn.state_dict()
    model.rnn = Recurrent(rnnops.GRUCell(), 2, 3, bidirectional=True, batch_first=True)
    model.rnn.load_state_dict(state)


@pytest.mark.parametrize("prepare", [with_an_impl, as_a_recurrent])
@pytest.mark.parametrize("use", USES)
def test_a_layer_with_only_kernels_is_right_or_says_why_not(use, prepare, expected, monkeypatch):
    if use in NEED_ONLY_KERNELS:
        wanted = expected(use, "GRU")
        monkeypatch.delattr(torch.nn.GRU, "forward")
        assert_close(outcome(use, "GRU", prepare), wanted)
        return
    # The exporters wrap what is raised in errors of their own.
    why = "no kernel works with|does not work with|no graph can hold|float64|train in float32"
    with pytest.raises(Exception, match=why):
        outcome(use, "GRU", prepare)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("LSTM", {"proj_size": 2}), ("GRU", {"bias": False}), ("RNN", {"nonlinearity": "relu"})],
)
def test_a_second_derivative_has_the_masks_and_lengths_of_its_call(kind, options):
    """Its first derivative must be the kernels' own. The second call starts from the first's h."""
    torch.manual_seed(0)
    layer = getattr(rnnops.torch, kind)(2, 3, 2, dropout=0.5, bidirectional=True, **options)
    layer.weight_hh_l1 = layer.weight_hh_l0
    x = torch.randn(13, ROWS, 2, requires_grad=True)
    packed = pack_padded_sequence(x, [12, *torch.randint(1, 12, (ROWS - 1,))], enforce_sorted=False)
    loss = sum(each.square().sum() for each in flat(layer(packed, layer(x)[1])))
    assert "Recurrence" in layer(x)[0].grad_fn.name()
    leaves = [x, *layer.parameters()]
    replayed = torch.autograd.grad(loss, leaves, create_graph=True)
    assert all(each.requires_grad for each in replayed)
    assert_close(replayed, torch.autograd.grad(loss, leaves), 1e-4)


@pytest.mark.parametrize("kind", ["LSTM", "LSTMCell"])
def test_quantize_dynamic_does_not_skip_a_converted_layer_in_silence(kind):
    quantize = pytest.importorskip("torch.ao.quantization").quantize_dynamic
    stock = MODELS[kind]()
    model, x = convert(copy.deepcopy(stock)), torch.randn(ROWS, STEPS, 2)
    with pytest.warns(
        UserWarning, match=f"does not quantise an rnnops.torch.{kind}. Call .*revert"
    ):
        quantize(model)
    quantised = quantize(revert(model))
    assert "quantized" in type(quantised.rnn).__module__
    assert_close([quantised(x)], [quantize(stock)(x)], 0)


def test_scripting_says_that_it_changes_the_model_and_refuses_a_subclass():
    model = convert(MODELS["GRU"]())
    with pytest.warns(UserWarning, match="convert it again"):
        torch.jit.script(model)
    assert type(convert(model).rnn) is rnnops.torch.GRU

    class Mine(rnnops.torch.GRU):
        pass

    with pytest.raises(rnnops.UnsupportedError, match="Mine is a subclass"):
        torch.jit.script(Model(Mine(2, 3)))
