import argparse
import collections
import pickle
import sys

import numpy as np
import pytest

import rnnops
from support.model_files import assert_survives_damage, refused
from support.specimens import assert_same_rnn

torch = pytest.importorskip("torch")
save_file = pytest.importorskip("safetensors.torch").save_file
nn = torch.nn

SAVERS = {
    "zip": torch.save,
    "legacy": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "safetensors": save_file,
}
each_kind = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.bin"


@each_kind
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_every_layer_is_found_under_its_prefix(save, dtype, path):
    model = nn.ModuleDict(
        {
            "encoder": nn.Sequential(
                nn.Linear(2, 3), nn.LSTM(3, 4, 11, bidirectional=True, proj_size=2)
            ),
            "gru": nn.GRU(3, 4, bias=False),
            "cell": nn.LSTMCell(3, 4),
        }
    ).to(dtype)
    save(model.state_dict(), path)
    layers = rnnops.load(path)
    assert sorted(layers) == ["cell", "encoder.1", "gru"]
    for name, rnn in layers.items():
        assert_same_rnn(rnn, rnnops.from_torch(model.get_submodule(name)))


def test_nested_containers_may_hold_anything_else(path):
    gru = nn.GRU(3, 4)
    state = {"epoch": 3, "runs": [None, {"net": nn.ModuleDict({"rnn": gru}).state_dict()}]}
    state["runs"].append(state)
    torch.save(state, path)
    assert_same_rnn(rnnops.load(path)["runs.1.net.rnn"], rnnops.from_torch(gru))


@each_kind
def test_tanh_or_relu_is_asked_for(save, path):
    module = nn.RNN(3, 4, nonlinearity="relu")
    save(module.state_dict(), path)
    with refused(path, "tanh or ReLU"):
        rnnops.load(path)
    assert_same_rnn(rnnops.load(path, nonlinearity="relu")["vanilla"], rnnops.from_torch(module))
    with pytest.raises(rnnops.InputError, match="nonlinearity is 'gelu'"):
        rnnops.load(path, nonlinearity="gelu")


def test_each_plain_layer_may_have_its_own_nonlinearity():
    model = nn.ModuleDict({"a": nn.RNNCell(3, 4, nonlinearity="relu"), "b": nn.RNN(3, 4)})
    layers = rnnops.from_state_dict(model.state_dict(), {"a": "relu", "b": "tanh"})
    for name, module in model.items():
        assert_same_rnn(layers[name], rnnops.from_torch(module))


class LeavesAMark:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return open, (str(self.mark), "w")


@pytest.mark.parametrize("kind", ["zip", "legacy"])
def test_pickled_code_is_never_run(kind, path, tmp_path):
    extra = argparse.Namespace(inside=LeavesAMark(tmp_path / "mark"))
    SAVERS[kind]({**nn.GRU(3, 4).state_dict(), "extra": extra}, path)
    assert list(rnnops.load(path)) == ["gru"]
    assert not (tmp_path / "mark").exists()


class Settings(dict):
    class Inner:
        __slots__ = ("weights",)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("is_zip", [True, False])
def test_any_object_beside_the_weights_is_passed_over(is_zip, protocol, path):
    gru, inner = nn.GRU(3, 4), Settings.Inner()
    inner.weights = torch.ones(3)
    settings = Settings(drop_weight_hh=0.5, inner=inner, by_default=collections.defaultdict(list))
    settings.parent = settings
    others = {
        "args": argparse.Namespace(rate=np.float32(0.1), out=path, loss=nn.PReLU()),
        "random": np.random.RandomState(0),
        "optimiser": torch.optim.Adam(gru.parameters()),
        "settings": [settings, {"drop_weight_hh": 0.5}, {1, 2}, b"\xff", torch.device("cpu")],
    }
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
    torch.save(gru.state_dict() | others, path, **options)
    layers = rnnops.load(path)
    assert (list(layers), layers.unread) == (["gru"], {})
    assert_same_rnn(layers["gru"], rnnops.from_torch(gru))


def test_views_of_one_storage_and_tensors_with_attributes(path):
    flat = torch.randn(100)
    state = {
        "weight_ih": flat[4:40].view(3, 12).T,
        "weight_hh": nn.Parameter(flat[40:88].view(12, 4)),
    }
    state |= {"bias_ih": flat[:24:2], "bias_hh": torch.randn(12, dtype=torch.cfloat).conj().imag}
    state["weight_hh"].note = state["bias_ih"].note = "kept"
    torch.save(state, path)
    plain = {name: each.detach().resolve_neg() for name, each in state.items()}
    assert_same_rnn(rnnops.load(path)["gru"], rnnops.from_state_dict(plain)["gru"])


def test_a_file_without_checksums_is_read_without_pytorch(path, monkeypatch):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(nn.GRU(3, 4).state_dict(), path)
    finally:
        torch.serialization.set_crc32_options(True)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert list(rnnops.load(path)) == ["gru"]


class Own(nn.GRU):
    pass


def changed(**tensors):
    state = nn.GRU(3, 4, 2).state_dict() | tensors
    return {name: tensor for name, tensor in state.items() if tensor is not None}


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (Own(3, 4), r"it is a .*Own, whose code may compute anything"),
        (changed(bias_ih_l1=np.ones(12), bias_hh_l1=np.ones(12)), "expected a floating type"),
        (changed(bias_hh_l1=np.ones(12)), "expected a floating type"),
        (nn.Linear(3, 4).state_dict(), "no recurrent layer"),
        (torch.ones(3), "no recurrent layer"),
        (changed(weight_hh_l1=None), "lacks weight_hh_l1"),
        (changed(weight_ih_l999999=torch.ones(1)), "lacks weight_ih_l2"),
        (changed(weight_hh_l0=None, weight_hh_l0_orig=torch.ones(12, 4)), "is pruned"),
        (changed(weight_ih=torch.ones(12, 3)), "name the same weights"),
        (changed(weight_hh_l0=torch.ones(8, 4)), r"weight_hh has shape \(8, 4\)"),
        (changed(bias_hh_l1=torch.ones(5)), r"bias_hh has shape \(5,\); expected \(12,\)"),
        (changed(bias_hh_l1="none"), "expected a floating type"),
        (changed(weight_hh_l0=torch.ones(12, 4, dtype=torch.int8)), "quantised"),
        (changed(weight_hh_l0=torch.ones(1, 1).expand(3 * 10**6, 10**6)), "stores fewer values"),
        (nn.GRU(3, 4, device="meta").state_dict(), "holds no values"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_checkpoint_that_cannot_be_read_is_named_with_the_cause(state, cause, path):
    torch.save(state, path)
    with refused(path, cause):
        rnnops.load(path)


@pytest.mark.filterwarnings("ignore")
def test_integers_without_a_scale_and_live_quantised_modules(path):
    with pytest.raises(rnnops.InputError, match="module is a quantised LSTM"):
        rnnops.from_torch(torch.ao.nn.quantized.dynamic.LSTM(3, 4))
    save_file(changed(weight_hh_l0=torch.ones(12, 4, dtype=torch.int8)), path)
    with refused(path, "quantised to I8"):
        rnnops.load(path)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.cell = nn.GRU(3, 2, 2, bidirectional=True), nn.LSTMCell(4, 2, bias=False)

    def forward(self, x):
        return self.cell(self.gru(x)[0][0])


MODULE_SAVERS = {
    "script": lambda model, path: torch.jit.script(model).save(path),
    "trace": lambda model, path: torch.jit.trace(model, torch.ones(2, 1, 3)).save(path),
    "pickled": torch.save,
    "legacy": SAVERS["legacy"],
}


@pytest.mark.filterwarnings("ignore", "error:.*cannot be read")
@pytest.mark.parametrize("save", MODULE_SAVERS.values(), ids=MODULE_SAVERS)
def test_torchscript_and_whole_modules(save, path):
    save(model := Model(), path)
    layers = rnnops.load(path)
    assert {name: use.steps for name, use in layers.uses.items()} == {"gru": 0, "cell": 1}
    for name, rnn in layers.items():
        assert_same_rnn(rnn, rnnops.from_torch(model.get_submodule(name)))


@pytest.mark.filterwarnings("ignore")
def test_pytorchs_other_files_are_named_with_advice_that_works(path):
    model = Model().eval()
    torch.jit.freeze(torch.jit.trace(model, torch.ones(2, 1, 3))).save(path)
    with pytest.warns(UserWarning, match="Save the module before it is frozen"):
        assert list(rnnops.load(path)) == ["gru"]  # the cell's weights became constants
    torch.jit.freeze(torch.jit.script(model.cell)).save(path)
    with refused(path, "Save the module before it is frozen"):
        rnnops.load(path)
    path.write_bytes(pickle.dumps(model.state_dict()))
    with refused(path, "a pickle that torch.save did not write"):
        rnnops.load(path)
    exported = path.with_suffix(".pt2")
    torch.export.save(torch.export.export(model.cell, (torch.ones(1, 4),)), exported)
    with refused(exported, "a program of torch.export"):
        rnnops.load(exported)
    torch.save(torch.export.load(exported).state_dict, path)
    assert_same_rnn(rnnops.load(path)["lstm"], rnnops.from_torch(model.cell))


def test_a_pickle_that_asks_for_much_memory_is_refused_first(path):
    path.write_bytes(b"\x80\x02Nr\xff\xff\xff\x7f.")
    with refused(path, "numbers more objects than it has"):
        rnnops.load(path)


@each_kind
def test_a_truncated_file(save, path):
    save(changed(), path)
    path.write_bytes(path.read_bytes()[:-40])
    with refused(path, "truncated"):
        rnnops.load(path)


@each_kind
def test_damaged_files_give_nothing_but_clear_errors(save, path):
    save(nn.GRU(1, 1).state_dict(), path)
    assert_survives_damage(path, lambda: rnnops.load(path), 400)


def test_an_optimisers_state_under_the_parameters_names_is_passed_over():
    weights = torch.nn.GRU(3, 4).state_dict()
    moments = {name: {"step": 1, "exp_avg": tensor} for name, tensor in weights.items()}
    assert list(rnnops.from_state_dict({"model": weights, "optimiser": moments})) == ["model"]


def test_a_layer_without_a_prefix_hides_no_other_and_can_be_named():
    both = {**torch.nn.LSTM(5, 6).state_dict(), "lstm": torch.nn.LSTM(3, 4).state_dict()}
    sizes = {name: rnn.input_size for name, rnn in rnnops.from_state_dict(both).items()}
    assert sizes == {"": 5, "lstm": 3}
    layers = rnnops.from_state_dict(torch.nn.RNN(3, 4).state_dict(), {"vanilla": "relu"})
    assert layers["vanilla"].cell.activation.kind == "relu"


def under(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


CELL = nn.LSTMCell(3, 4, bias=False).state_dict()
UNREADABLE = {
    "one-bias": (CELL | {"bias": torch.ones(16)}, "it also has own.bias,"),
    "gains": (CELL | under("norm.", nn.LayerNorm(16).state_dict()), "it also has own.norm."),
    "learned-state": (changed(h0=torch.ones(2, 1, 4)), "it also has own.h0,"),
    "dropped": (changed(weight_hh_l0_raw=torch.ones(12, 4)), "own.weight_hh_l0_raw holds"),
    "other-names": (
        {"i2h.weight": torch.ones(4, 3), "h2h.weight": torch.ones(4, 4)},
        "own.h2h.weight looks like",
    ),
    "diagonal": (CELL | {"weight_hh": torch.ones(16)}, "which no RNN, GRU or LSTM has"),
}


@each_kind
@pytest.mark.parametrize(("state", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_layer_with_other_equations_is_refused_by_name(save, state, cause, path):
    save(under("own.", state), path)
    with refused(path, f"layer 'own': .*{cause}"):
        rnnops.load(path)
    save(under("own.", state) | under("gru.", changed()) | {"h0": torch.ones(4)}, path)
    with pytest.warns(UserWarning, match=f"1 of its 2 recurrent layers cannot be read.*{cause}"):
        layers = rnnops.load(path)
    assert (list(layers), list(layers.unread)) == (["gru"], ["own"])


def test_a_linear_layer_called_h2h_is_no_cell_beside_a_standard_layer():
    model = nn.ModuleDict({"gru": nn.GRU(3, 4), "h2h": nn.Linear(4, 4), "h2o": nn.Linear(4, 2)})
    assert rnnops.from_state_dict(model.state_dict()).unread == {}


@each_kind
def test_a_step_counter_counts_only_under_a_layers_prefix(save, path):
    save(changed(step=torch.tensor(3)), path)
    assert list(rnnops.load(path)) == ["gru"]
    save(under("own.", changed(gain=torch.tensor(0.5))), path)
    with refused(path, "it also has own.gain"):
        rnnops.load(path)


def test_the_last_draw_inside_a_wrapper_that_drops_weights_is_not_read():
    state = under("rnn.module.", changed()) | {"rnn.weight_hh_l0_raw": torch.ones(12, 4)}
    with pytest.raises(rnnops.FormatError, match=r"'rnn\.module': rnn\.weight_hh_l0_raw holds"):
        rnnops.from_state_dict(state)


def test_without_a_prefix_any_other_tensor_counts_but_an_optimisers():
    gru = nn.GRU(3, 4)
    optimiser = torch.optim.Adam(gru.parameters())
    gru(torch.ones(1, 3))[0].sum().backward()
    optimiser.step()
    state = {**gru.state_dict(), "optimiser": optimiser.state_dict(), "losses": [0.5]}
    state["step"] = torch.tensor(3)
    assert list(rnnops.from_state_dict(state)) == ["gru"]
    in_lists = {name: each.tolist() for name, each in UNREADABLE["one-bias"][0].items()}
    with pytest.raises(rnnops.FormatError, match="it also has bias"):
        rnnops.from_state_dict(in_lists)


def test_tied_tensors_that_safetensors_stores_once(path):
    model = nn.ModuleDict({"a": nn.GRU(4, 4, 2), "b": nn.GRU(4, 4, 2)})
    for name in ("bias_ih", "bias_hh", "weight_ih", "weight_hh"):
        setattr(model.a, f"{name}_l1", getattr(model.a, f"{name}_l0"))
    model.b = model.a
    pytest.importorskip("safetensors.torch").save_model(model, path, {"format": "pt"})
    layers = rnnops.load(path)
    assert sorted(layers) == ["a", "b"]
    for rnn in layers.values():
        assert_same_rnn(rnn, rnnops.from_torch(model.a))


@pytest.mark.parametrize("given", [None, "tanh"])
def test_a_whole_module_tells_its_own_nonlinearity(given, path):
    relu = {"nonlinearity": "relu"}
    model = nn.Sequential(nn.RNN(3, 4, **relu), nn.RNN(3, 4), nn.RNNCell(3, 4, **relu))
    torch.save(model, path)
    layers = rnnops.load(path, nonlinearity=given)
    for name, module in model.named_children():
        assert_same_rnn(layers[name], rnnops.from_torch(module))


@pytest.mark.parametrize("register", ["register_forward_hook", "register_forward_pre_hook"])
def test_a_whole_module_with_a_hook_is_refused(register, path):
    model = nn.Sequential(nn.GRU(3, 4), nn.GRU(4, 4))
    getattr(model[1], register)(print)
    getattr(model, register)(print)  # which leaves each layer's own equations alone
    torch.save(model, path)
    with pytest.warns(UserWarning, match="layer '1': it has a forward hook"):
        assert list(rnnops.load(path)) == ["0"]
