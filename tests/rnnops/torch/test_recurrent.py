"""The layer for any cell. What it shares with the drop-in layers is tested with those."""

import copy
import pickle

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.nn.utils import parametrizations
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

import rnnops
from rnnops import GRUCell, LiGRUCell, LSTMCell, MinGRUCell, SLSTMCell
from rnnops.torch import Recurrent
from support.declared import IndRNN, Leaky, UserLSTM
from support.torch_devices import on_each_device
from support.torch_layers import assert_close, flat

LAYERS = {
    "vectors-stack-both": (Leaky(), 3, {"num_layers": 2, "bidirectional": True}),
    "states-heads": (SLSTMCell(), 3, {"heads": 2, "batch_first": True}),
    "projected-both": (LiGRUCell(), 8, {"projected": True, "bidirectional": True}),
    "not-recurrent": (IndRNN(), 3, {"bias": False}),
    "no-parameters": (MinGRUCell(), 8, {"projected": True, "bias": False}),
    "lstm-options": (LSTMCell(coupled=True), 3, {"peepholes": True, "proj_size": 2}),
    "lstm-heads": (LSTMCell(), 3, {"heads": 2}),
    "gru-reset-before": (GRUCell(reset_after=False), 3, {}),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


def make(name, **more):
    torch.manual_seed(0)
    cell, inputs, options = LAYERS[name]
    return Recurrent(cell, inputs, 4, **{"impl": "reference", "threads": 1} | options | more)


def sample(layer, *shape, dtype=torch.float32):
    return torch.randn(*(shape or (3, 2)), layer.input_size, dtype=dtype)


def state_of(tensors):
    return tuple(tensors) if len(tensors) == 2 else tensors[0]


@each_layer
def test_gradients_match_differences(name):
    layer = make(name, dtype=torch.float64)
    x = sample(layer, dtype=torch.float64)
    states = flat(layer(x))[1:]
    parameters = dict(layer.named_parameters())

    def run(x, *others):
        weights = dict(zip(parameters, others[len(states) :], strict=True))
        arguments = x, state_of(others[: len(states)])
        return tuple(flat(torch.func.functional_call(layer, weights, arguments)))

    leaves = [each.detach().requires_grad_() for each in (x, *states, *parameters.values())]
    assert torch.autograd.gradcheck(run, leaves, fast_mode=True)


@each_layer
def test_from_torch_gives_a_copy_that_computes_the_same(name):
    layer = make(name)
    x, rnn = sample(layer), rnnops.from_torch(layer)
    expected = flat(layer(x))
    layer.reset_parameters()
    outputs = rnnops.compile(rnn, "reference", batch_first=layer.batch_first)(x)
    assert (rnn.cell, rnn.heads) == (layer.cell, layer.heads)
    assert_close([torch.from_numpy(each) for each in outputs if each is not None], expected, 0)


@pytest.mark.parametrize("cell", [LSTMCell(), UserLSTM()], ids=["classic", "declared"])
def test_an_lstm_has_the_names_values_and_results_of_torch_nn(cell):
    arguments = 3, 4, 2, True, True, 0.0, True
    torch.manual_seed(0)
    theirs = torch.nn.LSTM(*arguments)
    torch.manual_seed(0)
    ours = Recurrent(cell, *arguments, impl="reference")
    assert list(dict(ours.named_parameters())) == list(theirs.state_dict())
    assert_close(ours.parameters(), theirs.parameters(), 0)
    theirs.reset_parameters()
    ours.load_state_dict(theirs.state_dict())
    x, hx = torch.randn(2, 5, 3), (torch.randn(4, 2, 4), torch.randn(4, 2, 4))
    assert_close(flat(ours(x, hx)), flat(theirs(x, hx)))


@pytest.mark.parametrize("name", ["vectors-stack-both", "states-heads", "projected-both"])
def test_each_packed_sequence_is_computed_as_it_would_be_alone(name):
    layer = make(name)
    sequences = [sample(layer, length) for length in (2, 4, 1)]
    first = flat(layer(sample(layer, 3, 3)))[1:]
    y, last = layer(pack_sequence(sequences, enforce_sorted=False), state_of(first))
    for row, (x, own) in enumerate(zip(sequences, unpack_sequence(y), strict=True)):
        alone = flat(layer(x, state_of([each[:, row] for each in first])))
        assert_close([own, *(each[:, row] for each in flat((y, last))[1:])], alone)


def test_dropout_follows_the_mode():
    layer = make("vectors-stack-both", dropout=0.5)
    x = sample(layer)
    assert not torch.allclose(layer(x)[0], layer(x)[0])
    assert torch.equal(layer.eval()(x)[0], make("vectors-stack-both")(x)[0])
    with pytest.warns(UserWarning, match="between layers"):
        make("states-heads", dropout=0.5)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_of_a_used_layer_is_on_its_own(duplicate):
    layer = make("vectors-stack-both")
    x = sample(layer)
    before, other = flat(layer(x)), duplicate(layer)
    layer.vectors_l0.data.add_(1)
    assert not torch.allclose(layer(x)[0], before[0])
    assert_close(flat(other(x)), before, 0)


def test_a_layer_made_on_the_meta_device_is_filled_in_later():
    layer, made = make("states-heads", device="meta"), make("states-heads")
    assert layer.weight_hh_l0.is_meta
    torch.manual_seed(0)
    layer.to_empty(device="cpu").reset_parameters()
    assert_close(layer.state_dict().values(), made.state_dict().values(), 0)


def test_a_parametrised_layer_converts_with_the_weights_in_use():
    layer = parametrizations.weight_norm(make("projected-both"), "weight_hh_l0")
    layer.parametrizations.weight_hh_l0.original0.data.mul_(2)
    found = rnnops.from_torch(layer).weights[0][0].weight_hh
    np.testing.assert_array_equal(found, layer.weight_hh_l0.detach())


@pytest.mark.parametrize("cell", [SLSTMCell(), LSTMCell(coupled=True), GRUCell(reset_after=False)])
@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
def test_a_state_dict_never_passes_for_that_of_torch_nn(cell, suffix, tmp_path):
    model = torch.nn.ModuleDict({"ours": Recurrent(cell, 3, 4), "theirs": torch.nn.GRU(3, 4)})
    path, state = tmp_path / f"model{suffix}", model.state_dict()
    if suffix == ".pt":
        torch.save(state, path)
    else:
        pytest.importorskip("safetensors.torch").save_file(state, path)
    with pytest.warns(UserWarning, match="pass it to rnnops.from_torch"):
        assert list(rnnops.load(path)) == ["theirs"]
    with pytest.raises(rnnops.FormatError, match="Recurrent"):
        rnnops.from_state_dict(model.ours.state_dict())


def test_a_state_dict_goes_only_into_a_layer_of_its_cell():
    state = Recurrent(SLSTMCell(), 3, 4).state_dict()
    Recurrent(SLSTMCell(), 3, 4).load_state_dict(state)
    for other in (torch.nn.LSTM(3, 4), Recurrent(UserLSTM(), 3, 4)):
        with pytest.raises(RuntimeError, match=r"Unexpected key.*rnnops_cell_slstm"):
            other.load_state_dict(state)
    plain = Recurrent(GRUCell(), 3, 4).state_dict()
    assert rnnops.from_state_dict(plain)["gru"].cell == GRUCell()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((SLSTMCell, 3, 4), {}, "expected a cell"),
        ((SLSTMCell(), 3, 0), {}, "hidden_size is 0"),
        ((SLSTMCell(), 3, 4), {"heads": 3}, "heads is 3"),
        ((SLSTMCell(), 3, 4), {"projected": True}, "expected 16"),
        ((SLSTMCell(), 16, 4, 2), {"projected": True}, "expected one layer"),
        ((SLSTMCell(), 3, 4), {"proj_size": 2}, "projection"),
        ((SLSTMCell(), 3, 4), {"dropout": 2}, "dropout is 2"),
    ],
)
def test_a_bad_argument_is_named(arguments, options, message):
    with pytest.raises(rnnops.InputError, match=message):
        Recurrent(*arguments, **options)


def test_the_repr_has_what_was_chosen():
    assert repr(Recurrent(SLSTMCell(), 3, 4, heads=2, threads=1)) == (
        "Recurrent(SLSTMCell(), 3, 4, heads=2, threads=1)"
    )


@on_each_device
def test_the_fused_kernels_train_as_the_reference_does(device):
    def losses(device, impl):
        layer = make("states-heads", impl=impl).to(device)
        x = sample(layer, 8, 6).to(device)
        target = x[:, :-1, :1].tanh() / 2  # the input of the step before
        optimiser, seen = torch.optim.Adam(layer.parameters(), 0.05), []
        for _ in range(40):
            optimiser.zero_grad()
            seen.append((layer(x)[0][:, 1:, :1] - target).square().mean())
            seen[-1].backward()
            optimiser.step()
        return seen

    fused = losses(device, None)
    assert fused[-1] < fused[0] / 5
    assert_close(fused[:8], losses("cpu", "reference")[:8], 1e-4)
