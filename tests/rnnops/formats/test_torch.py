import numpy as np
import pytest

import rnnops
from rnnops.formats.torch import named_arrays, why_no_mode
from support.specimens import assert_all_close, oracle

torch = pytest.importorskip("torch")
utils = torch.nn.utils
prune = pytest.importorskip("torch.nn.utils.prune")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 2}),
        ("LSTM", {"num_layers": 2, "proj_size": 2, "bias": False}),
        ("GRU", {"num_layers": 3, "dropout": 0.25}),
        ("RNN", {"nonlinearity": "relu"}),
        ("RNN", {"bidirectional": True}),
    ],
)
def test_from_torch_computes_what_the_module_does(kind, options):
    torch.manual_seed(0)
    module = getattr(torch.nn, kind)(3, 4, **options).double().eval()
    x = torch.randn(5, 2, 3, dtype=torch.float64)
    rnn = rnnops.from_torch(module)
    assert_all_close([oracle(rnn)(x).y], [module(x)[0].detach().numpy()], 1e-12)
    assert rnn.dropout == module.dropout
    assert [name for name, _ in named_arrays(rnn.weights)] == list(module.state_dict())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_weights_are_a_float32_copy(dtype):
    module = torch.nn.GRU(3, 4, dtype=dtype)
    before = module.weight_hh_l0.detach().float().numpy().copy()
    rnn = rnnops.from_torch(module)
    module.weight_hh_l0.data.zero_()
    np.testing.assert_array_equal(rnn.weights[0][0].weight_hh, before, strict=True)


def test_another_module_is_refused():
    with pytest.raises(rnnops.InputError, match="module is a Linear"):
        rnnops.from_torch(torch.nn.Linear(2, 2))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("LSTMCell", {}),
        ("GRUCell", {"bias": False}),
        ("RNNCell", {}),
        ("RNNCell", {"nonlinearity": "relu"}),
    ],
)
def test_a_cell_becomes_one_layer(kind, options):
    torch.manual_seed(0)
    cell = getattr(torch.nn, kind)(3, 4, **options).double()
    x, state = torch.randn(5, 2, 3, dtype=torch.float64), None
    for step in x:
        state = cell(step, state)
    h = state[0] if kind == "LSTMCell" else state
    assert_all_close(oracle(rnnops.from_torch(cell))(x).h, [h.detach().numpy()], 1e-12)


REMADE = {
    "pruned": lambda module, name: prune.l1_unstructured(module, name, 0.5),
    "pruned-twice": lambda module, name: [
        prune.random_unstructured(module, name, 0.3) for _ in "12"
    ],
    "weight-norm": utils.weight_norm,
    "spectral-norm": utils.spectral_norm,
    "parametrised": utils.parametrizations.weight_norm,
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", ["GRU", "GRUCell"])
@pytest.mark.parametrize("remake", REMADE.values(), ids=REMADE)
def test_weights_that_a_call_remakes_are_those_of_the_next_call(remake, kind):
    torch.manual_seed(0)
    module, x = getattr(torch.nn, kind)(3, 4).eval(), torch.randn(2, 3)
    remake(module, "weight_hh_l0" if kind == "GRU" else "weight_hh")
    module.load_state_dict({k: v + v.roll(1, 0) * v.sign() for k, v in module.state_dict().items()})
    y = oracle(rnnops.from_torch(module))(x[:, None]).y
    theirs = module(x)[0][1] if kind == "GRU" else module(x[1], module(x[0]))
    assert_all_close([y[1, 0]], [theirs.detach().numpy()], 1e-5)


class Doubling(torch.nn.GRU):
    def forward(self, x):
        return super().forward(2 * x)


def with_hook(kind):
    module = torch.nn.GRU(3, 4)
    getattr(module, f"register_{kind}")(print)
    return module


def set_from_outside():
    module = torch.nn.GRU(3, 4)
    module.weight_hh_l0 = module._parameters.pop("weight_hh_l0").detach()
    return module


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Doubling(3, 4), "a Doubling with a forward of its own"),
        (lambda: with_hook("forward_hook"), "the forward hook print"),
        (lambda: with_hook("forward_pre_hook"), "the forward hook print"),
        (set_from_outside, "weight_hh_l0 is no parameter"),
    ],
)
def test_a_module_with_code_of_unknown_effect_is_refused(make, message):
    with pytest.raises(rnnops.InputError, match=message):
        rnnops.from_torch(make())


def test_a_subclass_that_computes_the_same_is_read():
    class Initialised(torch.nn.GRU):
        def reset_parameters(self):
            torch.nn.init.ones_(self.weight_hh_l0)

    assert rnnops.from_torch(Initialised(3, 4)).weights[0][0].weight_hh.all()
    assert rnnops.from_torch(rnnops.torch.GRU(3, 4)).hidden_size == 4


def test_a_refusal_names_the_option_that_pytorch_lacks_and_not_one_that_it_has():
    rnn = rnnops.RNN.random(rnnops.VanillaCell("relu", clip=0.5), 2, 2)
    assert why_no_mode(rnn, "PyTorch") == "PyTorch's vanilla cell has no clip=0.5"
