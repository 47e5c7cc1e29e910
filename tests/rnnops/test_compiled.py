"""The rules and promises of a compiled RNN, on the default implementation."""

import pickle
import weakref

import numpy as np
import pytest

import rnnops
from rnnops import RNN, DarknetCell, InputError
from support.specimens import (
    COMMON,
    ONNX_ONLY,
    PROJECTED,
    RARE_ACTIVATIONS,
    arguments,
    assert_all_close,
    gradient_arrays,
    upstream_for,
    weight_arrays,
)

NAMES = ["relu-stack-both", "lstm-stack-both", "gru", "projection", "reset-before", "reverse"]
SPECIMENS = COMMON | PROJECTED | ONNX_ONLY


@pytest.fixture(params=NAMES)
def rnn(request):
    return SPECIMENS[request.param]


def everything(run, given, change_upstream=lambda *arrays: arrays):
    outputs, pullback = run.vjp(**given)
    upstream = [None if d is None else d.astype(np.float32) for d in upstream_for(outputs)]
    return [*run(**given), *outputs, *gradient_arrays(pullback(*change_upstream(*upstream)))]


def test_padding_is_zero_in_y_and_has_no_effect_even_as_nan(rnn):
    run, given = rnnops.compile(rnn), arguments(rnn)
    padding = np.arange(5)[:, None] >= given["lengths"]
    expected = everything(run, given)
    given["x"][padding] = np.nan

    def spoil(dy, *others):
        dy[padding] = np.nan
        return dy, *others

    assert_all_close(everything(run, given, spoil), expected, 0)
    assert not expected[0][padding].any()


def test_a_row_is_what_it_would_be_alone_and_unpadded(rnn):
    run, given = rnnops.compile(rnn), arguments(rnn)
    y, h, _ = run(**given)
    for row, length in enumerate(given.pop("lengths")):
        own = {name: array[:, [row]] for name, array in given.items()}
        alone = run(**own | {"x": own["x"][:length]})
        assert_all_close(alone[:2], [y[:length, [row]], h[:, [row]]], 0)


@pytest.mark.parametrize("shape", [{"lengths": (0, 0, 0)}, {"lengths": None, "steps": 0}])
def test_with_nothing_to_do_states_and_their_gradients_pass_through(rnn, shape):
    run, given = rnnops.compile(rnn), arguments(rnn, **shape)
    given["h0"][0, 0, 0] = 1e-42  # not even a denormal is touched
    outputs, pullback = run.vjp(**given)
    states = [given["h0"], given.get("c0")]
    gradients = pullback(np.ones_like(outputs.y), *states)
    assert_all_close([*run(**given)[1:], *outputs[1:], *gradients[1:3]], 3 * states, 0)
    assert not any(each.any() for each in [outputs.y, gradients.x, *weight_arrays(gradients[3])])


def test_an_empty_batch_gives_empty_results(rnn):
    y, h, _ = rnnops.compile(rnn)(np.zeros((5, 0, 3)), lengths=[])
    assert y.shape == (5, 0, rnn.output_size)
    assert h.shape == (rnn.num_layers * rnn.num_directions, 0, rnn.state_size)


def test_nan_reaches_its_own_row_and_no_other(rnn):
    run, given = rnnops.compile(rnn), arguments(rnn, lengths=None)
    clean = run(**given).y
    given["x"][2, 1, 0] = np.nan
    y, h, _ = run(**given)
    assert np.isnan(y[2, 1]).all()
    assert np.isnan(h[:, 1]).all()
    np.testing.assert_array_equal(y[:, ::2], clean[:, ::2])


def unaligned(array):
    room = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    return room


LAYOUTS = {
    "fortran": np.asfortranarray,
    "backwards": lambda array: np.flip(np.flip(array).copy()),
    "gaps": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "unaligned": unaligned,
    "swapped-bytes": lambda array: array.astype(array.dtype.newbyteorder()),
    "wider": lambda array: array.astype(f"{array.dtype.kind}8"),
    "read-only": lambda array: np.broadcast_to(array, array.shape),
}


@pytest.mark.parametrize("borrow", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_accepted_and_no_input_is_written_to(rnn, layout, borrow):
    expected = everything(rnnops.compile(rnn), arguments(rnn))
    given = {name: layout(array) for name, array in arguments(rnn).items()}
    run = rnnops.compile(rnn.map_weights(layout), borrow=borrow)
    got = everything(run, given, lambda *ds: [d if d is None else layout(d) for d in ds])
    assert_all_close(got, expected, 0)
    assert {each.dtype for each in got if each is not None} == {np.dtype(np.float32)}
    assert_all_close(given.values(), arguments(rnn).values(), 0)


def test_batch_first_swaps_x_and_y_but_not_the_states(rnn):
    given = arguments(rnn)
    (y, h, _), pullback = rnnops.compile(rnn).vjp(**given)
    given["x"] = given["x"].swapaxes(0, 1)
    run = rnnops.compile(rnn, batch_first=True)
    assert_all_close(run(**given)[:2], [y.swapaxes(0, 1), h], 0)
    dx = run.vjp(**given)[1](y.swapaxes(0, 1)).x
    np.testing.assert_array_equal(dx.swapaxes(0, 1), pullback(y).x)


def test_results_depend_on_no_other_call(rnn):
    run, given = rnnops.compile(rnn), arguments(rnn)
    first = run(**given)
    kept = first.y.copy()
    run(np.full((9, 4, 3), np.nan))
    assert_all_close([first.y, run(**given).y], [kept, kept], 0)


def test_pullbacks_repeat_and_do_not_disturb_each_other(rnn):
    run = rnnops.compile(rnn)
    calls = [arguments(rnn, seed=seed) for seed in (1, 2)]
    expected = [everything(run, given)[6:] for given in calls]
    live = [run.vjp(**given) for given in calls]
    for index in 0, 1, 0, 1:
        outputs, pullback = live[index]
        assert_all_close(gradient_arrays(pullback(*upstream_for(outputs))), expected[index], 0)


def test_changing_weights_arguments_or_results_later_has_no_effect(rnn):
    expected = everything(rnnops.compile(rnn), arguments(rnn))
    own, given = rnn.map_weights(np.copy), arguments(rnn)
    run = rnnops.compile(own)
    outputs, pullback = run.vjp(**given)
    for array in [*weight_arrays(own.weights), *given.values(), *outputs[:2]]:
        array[...] = 0
    got = [*run(**arguments(rnn)), *gradient_arrays(pullback(*upstream_for(outputs)))]
    assert_all_close(got, expected[3:], 0)


def test_a_pullback_outlives_the_packed_weights():
    run = rnnops.compile(COMMON["gru"])
    outputs, pullback = run.vjp(np.ones((2, 1, 3)))
    expected, kernel = pullback(outputs.y).x, weakref.ref(run.kernel)
    del run
    assert kernel() is None
    np.testing.assert_array_equal(pullback(outputs.y).x, expected)


@pytest.mark.parametrize("rnn", [RNN.random(DarknetCell(), 3, 4), RARE_ACTIVATIONS["elu"]])
def test_what_has_no_backward_pass_says_so(rnn):
    with pytest.raises(rnnops.UnsupportedError, match="no backward pass"):
        rnnops.compile(rnn).vjp(np.ones((2, 1, 3)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rnn": "lstm"}, "rnn is a str; expected an rnnops.RNN"),
        ({"precision": "half"}, "precision is 'half'; expected one of float64"),
        ({"threads": 0}, "threads is 0; expected"),
        ({"threads": 1.5}, "threads is 1.5; expected"),
        ({"impl": "nativ"}, "impl is 'nativ'; expected .*native"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        rnnops.compile(**{"rnn": COMMON["gru"]} | options)


def test_a_vast_thread_ceiling_is_only_a_ceiling():
    x = np.ones((2, 1, 3))
    got, alone = (rnnops.compile(COMMON["gru"], threads=count)(x) for count in (10**30, 1))
    assert_all_close(got, alone, 0)


@pytest.mark.parametrize("impl", ["native", "reference"])
def test_a_pickled_copy_computes_the_same(impl):
    rnn = RNN.random(rnnops.GRUCell(), 3, 4)
    run = rnnops.compile(rnn, impl, threads=1, batch_first=True)
    x = np.random.default_rng(0).standard_normal((2, 3, rnn.input_size))
    copy = pickle.loads(pickle.dumps(run))
    np.testing.assert_array_equal(copy(x).y, run(x).y)
    assert (copy.implementation.name, copy.threads) == (impl, 1)
