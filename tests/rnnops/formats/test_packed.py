"""What `quantize_dynamic` makes, against the weights that PyTorch itself unpacks."""

import numpy as np
import pytest

import rnnops
from support.model_files import assert_survives_damage, refused
from support.specimens import assert_same_rnn

torch = pytest.importorskip("torch")
nn, quantization = torch.nn, torch.ao.quantization
pytestmark = pytest.mark.filterwarnings("ignore", "error:.*cannot be read")

SCHEMES = {
    "int8": quantization.default_dynamic_qconfig,
    "by-row": quantization.per_channel_dynamic_qconfig,
    "float16": quantization.float16_dynamic_qconfig,
}
SAVERS = {
    "state": lambda model, path: torch.save(model.state_dict(), path),
    "legacy": lambda model, path: torch.save(
        model.state_dict(), path, _use_new_zipfile_serialization=False
    ),
    "module": torch.save,
    "script": lambda model, path: torch.jit.script(model).save(path),
}


def quantised(scheme="int8", **layers):
    kinds = {type(each): SCHEMES[scheme] for each in layers.values()}
    return quantization.quantize_dynamic(nn.ModuleDict(layers), kinds)


def unpacked_by_pytorch(layer):
    weights = {name: each.dequantize() for name, each in layer.get_weight().items()}
    (rnn,) = rnnops.from_state_dict(weights | layer.get_bias()).values()
    return rnn


def assert_all_read(layers, model):
    assert set(layers) == set(model)
    for name, rnn in layers.items():
        assert_same_rnn(rnn, unpacked_by_pytorch(model[name]))


@pytest.mark.parametrize(
    ("scheme", "saver"),
    [*(("int8", each) for each in SAVERS), ("by-row", "state"), ("float16", "state")],
)
def test_quantised_layers_have_the_weights_that_theirs_stand_for(scheme, saver, tmp_path):
    model = quantised(
        scheme,
        both=nn.LSTM(4, 4, 2, bidirectional=True),
        two=nn.GRU(3, 4, 2),
        wide=nn.GRU(3, 4, bidirectional=True),
        cell=nn.LSTMCell(3, 4),
    )
    SAVERS[saver](model, tmp_path / "model.pt")
    layers = rnnops.load(tmp_path / "model.pt")
    assert_all_read(layers, model)
    assert_all_read(rnnops.from_state_dict(model.state_dict()), model)
    assert {each.is_int8 for each in layers.uses.values()} == {scheme != "float16"}


def test_the_rnn_is_near_what_the_quantised_layer_computes():
    torch.manual_seed(0)
    model, x = quantised(a=nn.LSTM(3, 8, 2, bidirectional=True)), torch.randn(5, 2, 3)
    ours = rnnops.compile(rnnops.from_state_dict(model.state_dict())["a"], "reference")(x.numpy())
    np.testing.assert_allclose(ours.y, model.a(x)[0].detach(), atol=0.01)


@pytest.mark.parametrize(
    ("direction", "options"),
    [("forward", {"num_layers": 2}), ("bidirectional", {"bidirectional": True})],
)
def test_two_layers_or_two_directions_are_not_guessed(direction, options, tmp_path):
    model, path = quantised(a=nn.GRU(4, 4, **options)), tmp_path / "model.pt"
    torch.save(model.state_dict(), path)
    with refused(path, "two layers or two directions"):
        rnnops.load(path)
    assert_all_read(rnnops.load(path, direction=direction), model)
    assert_all_read(rnnops.from_state_dict(model.state_dict(), direction={"a": direction}), model)
    with pytest.raises(rnnops.InputError, match="direction is 'reverse'"):
        rnnops.load(path, direction="reverse")
    torch.save(model, path)  # the module itself knows
    assert_all_read(rnnops.load(path), model)


def test_a_layer_that_lacks_a_part_is_refused():
    state = quantised(a=nn.GRU(3, 4, 3)).state_dict()
    del state["a._all_weight_values.1.param"]
    with pytest.raises(rnnops.FormatError, match="layer 'a': its quantised weights are incomplete"):
        rnnops.from_state_dict(state)


def test_a_statically_quantised_lstm_is_refused_by_name():
    state = torch.ao.nn.quantizable.LSTM(3, 4).state_dict()
    with pytest.raises(rnnops.FormatError, match=r"hgates\.weight looks like part of a cell"):
        rnnops.from_state_dict(state)


def test_damaged_files_give_nothing_but_clear_errors(tmp_path):
    path = tmp_path / "model.pt"
    SAVERS["legacy"](quantised("by-row", a=nn.GRU(2, 1, 2)), path)
    assert_survives_damage(path, lambda: rnnops.load(path), 300)
