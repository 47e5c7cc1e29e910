import numpy as np
import pytest

import rnnops
from rnnops.formats.torch import named_arrays
from support.specimens import assert_all_close, oracle

torch = pytest.importorskip("torch")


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
