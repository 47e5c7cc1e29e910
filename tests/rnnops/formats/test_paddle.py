from pathlib import Path

import numpy as np
import pytest

import rnnops
from support.specimens import assert_all_close, assert_same_rnn, oracle

GOLDEN = Path(__file__).with_name("paddle")
H = 3


def read(name):
    """The arrays, and the options."""
    with np.load(GOLDEN / f"{name}.npz") as file:
        arrays = dict(file)
    return arrays, {key: each.item() for key, each in arrays.items() if not each.ndim}


def assert_matches(rnn, golden, impl="reference", **states):
    lengths = golden["lengths"]
    valid = np.arange(lengths.max()) < lengths[:, None]
    x = np.full((*valid.shape, rnn.input_size), np.nan, np.float32)
    x[valid] = golden["x"]
    y, _, c = rnnops.compile(rnn, impl, batch_first=True)(x, lengths=lengths, **states)
    np.testing.assert_allclose(y[valid], golden["y"], rtol=0, atol=1e-5)
    if c is not None:
        last = lengths.cumsum() - (lengths if rnn.direction == "reverse" else 1)
        np.testing.assert_allclose(c[0], golden["c"][last], rtol=0, atol=1e-5)


def draw(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-0.5, 0.5, shape)


@pytest.mark.parametrize("impl", ["reference", "native"])
@pytest.mark.parametrize("name", sorted(path.stem for path in GOLDEN.glob("*.npz")))
def test_it_computes_what_paddle_does(name, impl):
    golden, options = read(name)
    rnn = rnnops.from_paddle(weight=golden["weight"], bias=golden["bias"], **options)
    states = {key: golden[key][None] for key in ("h0", "c0") if key in golden}
    assert_matches(rnn, golden, impl, **states)


@pytest.mark.parametrize(
    ("name", "options"),
    [("lstm_cell_boot_sigmoid_state", {}), ("lstm_cell_boot_only", {"state_act": "tanh"})],
)
def test_lstmemory_group_has_only_peepholes_in_its_bias_and_boots_its_cell(name, options):
    golden, _ = read(name)
    mixed, peepholes = np.split(golden["bias"], [golden["weight"].shape[1]], axis=1)
    op = "lstmemory_group"
    rnn = rnnops.from_paddle(op, golden["weight"], peepholes, mixed_bias=mixed, **options)
    assert_matches(rnn, golden, **rnnops.paddle_boot(op, golden["c0"]))


def test_gru_group_boots_its_output():
    golden, _ = read("gru_boot_reverse")
    rnn = rnnops.from_paddle("gru_group", golden["weight"], golden["bias"], reverse=True)
    assert_matches(rnn, golden, **rnnops.paddle_boot("gru_group", golden["h0"]))


def test_lstmemory_is_the_operator_with_its_peepholes():
    weight, bias = draw(H, 4 * H), draw(1, 7 * H)
    assert_same_rnn(
        rnnops.from_paddle("lstmemory", weight, bias, act="relu"),
        rnnops.from_paddle("lstm", weight, bias, candidate_activation="relu", use_peepholes=True),
    )


def test_linear_gates_weigh_the_candidate_too():
    weight, bias, x, h = draw(H, 3 * H), draw(3 * H), draw(1, 2, 3 * H), draw(1, 2, H)
    kept = weight.copy()
    rnn = rnnops.from_paddle("gru", weight, bias, gate_activation="identity", activation="relu")
    gates, candidate = (each.reshape(H, -1) for each in np.split(weight.ravel(), [2 * H * H]))
    u, r = np.split((x + bias)[..., : 2 * H] + h @ gates, 2, axis=2)
    n = np.maximum((x + bias)[..., 2 * H :] + (r * h) @ candidate, 0)
    assert_all_close([oracle(rnn)(x, h).y], [(1 - u) * h + u * n], 1e-12)
    np.testing.assert_array_equal(weight, kept)


@pytest.mark.parametrize(("op", "gates"), [("lstm", 4), ("gru", 3)])
def test_the_projection_before_the_layer_can_be_folded_in(op, gates):
    weight, projection, x = draw(H, gates * H), draw(5, gates * H), draw(4, 2, 5)
    folded = rnnops.from_paddle(op, weight, input_weight=projection)
    assert_all_close(
        oracle(folded)(x), oracle(rnnops.from_paddle(op, weight))(x @ projection), 1e-12
    )


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("rnn", {}, "op is 'rnn'"),
        ("gru", {}, r"weight has shape \(3, 12\); expected \(hidden, 3 x hidden\)"),
        ("lstm", {"origin_mode": True}, "lstm has no option origin_mode"),
        ("lstm", {"is_reverse": "false"}, "is_reverse is 'false'; expected True or False"),
        ("lstm", {"cell_activation": "brelu"}, "cell_activation is 'brelu'"),
        ("lstm", {"bias": draw(1, 12), "use_peepholes": True}, r"expected \(1, 21\)"),
        ("lstm", {"input_weight": draw(12, 5)}, r"expected \(inputs, 12\)"),
        ("lstmemory_group", {"bias": draw(1, 21)}, r"expected \(1, 9\)"),
        ("gru", {"weight": draw(3, 9), "gate_activation": "tanh"}, "needs origin_mode"),
    ],
)
def test_what_does_not_fit_is_named(op, arguments, message):
    with pytest.raises(rnnops.Error, match=message):
        rnnops.from_paddle(op, **{"weight": draw(H, 4 * H)} | arguments)
