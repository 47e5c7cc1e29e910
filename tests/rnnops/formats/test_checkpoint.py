import argparse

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
def test_pickled_code_is_never_run(kind, path, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    extra = argparse.Namespace(inside=LeavesAMark(tmp_path / "mark"))
    SAVERS[kind]({**nn.GRU(3, 4).state_dict(), "extra": extra}, path)
    with refused(path, "pickled code is never run"):
        rnnops.load(path)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("kind", ["zip", "legacy"])
def test_what_training_scripts_save_beside_the_weights_is_passed_over(kind, path):
    gru = nn.GRU(3, 4)
    state = {
        "args": argparse.Namespace(rate=np.float32(0.1), out=path),
        "best": np.float64(0.25),
        "random": np.random.RandomState(0).get_state(),
        "model": gru.state_dict(),
    }
    SAVERS[kind](state, path)
    with torch.serialization.safe_globals([argparse.Namespace]):  # the program's own choice
        before = set(torch.serialization.get_safe_globals())
        assert_same_rnn(rnnops.load(path)["model"], rnnops.from_torch(gru))
        assert set(torch.serialization.get_safe_globals()) == before
    assert list(rnnops.load(path)) == ["model"]


def changed(**tensors):
    state = nn.GRU(3, 4, 2).state_dict() | tensors
    return {name: tensor for name, tensor in state.items() if tensor is not None}


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (nn.GRU(3, 4), "a pickled torch.nn.modules.rnn.GRU"),
        (changed(arguments=argparse.Namespace(net=nn.ReLU())), "a pickled torch.nn"),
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
def test_quantised_modules_and_torchscript(path):
    quantised = torch.ao.nn.quantized.dynamic.LSTM(3, 4)
    with pytest.raises(rnnops.InputError, match="module is a quantised LSTM"):
        rnnops.from_torch(quantised)
    torch.save(quantised.state_dict(), path)
    with refused(path, "quantised"):
        rnnops.load(path)
    save_file(changed(weight_hh_l0=torch.ones(12, 4, dtype=torch.int8)), path)
    with refused(path, "quantised to I8"):
        rnnops.load(path)
    torch.jit.trace(nn.GRUCell(3, 4), torch.ones(1, 3)).save(path)
    with refused(path, "TorchScript"):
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


def test_a_later_pickle_protocol_is_not_called_damage(tmp_path):
    torch.save(torch.nn.GRU(3, 4).state_dict(), tmp_path / "a.pt", pickle_protocol=4)
    with pytest.raises(rnnops.FormatError, match="protocol 4 or later"):
        rnnops.load(tmp_path / "a.pt")


def under(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


CELL = nn.LSTMCell(3, 4, bias=False).state_dict()
UNREADABLE = {
    "one-bias": (CELL | {"bias": torch.ones(16)}, "it also has own.bias,"),
    "gains": (CELL | under("norm.", nn.LayerNorm(16).state_dict()), "it also has own.norm."),
    "learned-state": (changed(h0=torch.ones(2, 1, 4)), "it also has own.h0,"),
    "dropped": (changed(weight_hh_l0_raw=torch.ones(12, 4)), "own.weight_hh_l0_raw holds"),
    "other-names": (under("h2h.", nn.Linear(4, 16).state_dict()), "own.h2h.weight looks like"),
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
