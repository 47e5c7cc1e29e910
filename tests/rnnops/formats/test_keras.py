"""Against Keras itself, on its PyTorch backend."""

import os
import zipfile

import numpy as np
import pytest

import rnnops
from support.model_files import assert_survives_damage, refused
from support.specimens import assert_all_close, assert_same_rnn

pytest.importorskip("torch")
os.environ["KERAS_BACKEND"] = "torch"
keras = pytest.importorskip("keras")
layers = keras.layers
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

X = np.random.default_rng(0).normal(size=(3, 5, 2)).astype(np.float32)
ALL = {"return_sequences": True, "return_state": True}
ACTIVATIONS = [
    "relu",
    "linear",
    "elu",
    "selu",
    "softsign",
    "softplus",
    "leaky_relu",
    "hard_sigmoid",
    "hard_tanh",
]
LAYERS = {
    "lstm": lambda: layers.LSTM(4, **ALL),
    "lstm-no-bias": lambda: layers.LSTM(4, use_bias=False, **ALL),
    "lstm-activations": lambda: layers.LSTM(4, "softsign", "hard_sigmoid", **ALL),
    "gru": lambda: layers.GRU(4, **ALL),
    "gru-reset-before": lambda: layers.GRU(4, reset_after=False, **ALL),
    "gru-backwards": lambda: layers.GRU(4, go_backwards=True, **ALL),
    "cell": lambda: layers.RNN(layers.GRUCell(4, "relu"), **ALL),
    "both-lstm": lambda: layers.Bidirectional(layers.LSTM(4, **ALL)),
    "both-gru": lambda: layers.Bidirectional(
        layers.GRU(4, **ALL), backward_layer=layers.GRU(4, "relu", go_backwards=True, **ALL)
    ),
    **{name: lambda name=name: layers.SimpleRNN(4, name, **ALL) for name in ACTIVATIONS},
}


def built(layer):
    """With random biases too, which Keras would start at constants."""
    layer.build(X.shape)
    generator = np.random.default_rng(1)
    layer.set_weights([generator.uniform(-0.8, 0.8, each.shape) for each in layer.get_weights()])
    return layer


def run(layer, **keywords):
    return [each.detach().cpu().numpy() for each in layer(X, **keywords)]


@pytest.mark.parametrize("impl", ["reference", "native"])
@pytest.mark.parametrize("name", LAYERS)
def test_it_computes_what_keras_does(name, impl):
    layer = built(LAYERS[name]())
    rnn = rnnops.from_keras(layer)
    shape = (1 + rnn.has_cell_state, rnn.num_directions, len(X), 4)
    first = np.random.default_rng(2).normal(size=shape).astype(np.float32)
    y, *last = rnnops.compile(rnn, impl, batch_first=True)(X, *first)

    def listed(states):
        return [each[side] for side in range(rnn.num_directions) for each in states[: len(first)]]

    theirs = run(layer, initial_state=list(map(keras.ops.convert_to_tensor, listed(first))))
    assert_all_close([y[:, ::-1] if rnn.direction == "reverse" else y, *listed(last)], theirs, 1e-5)


@pytest.mark.filterwarnings("ignore:Layer .* with a mask")
def test_lengths_are_a_mask_of_trailing_padding():
    layer, lengths = built(LAYERS["both-gru"]()), np.array([2, 5, 1])
    theirs = run(layer, mask=keras.ops.convert_to_tensor(np.arange(5) < lengths[:, None]))
    y, h, _ = rnnops.compile(rnnops.from_keras(layer), batch_first=True)(X, lengths=lengths)
    assert_all_close([y, *h], theirs, 1e-5)


class Own(layers.LSTM):
    pass


@pytest.mark.filterwarnings("ignore:The object being serialized")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.Dense(3), "expected one of Keras's own"),
        (lambda: built(Own(3)), "expected one of Keras's own"),
        (lambda: layers.LSTM(3), "no weights yet"),
        (lambda: built(layers.GRU(3, "gelu")), "activation is 'gelu'"),
        (lambda: built(layers.GRU(3, lambda x: x)), "activation is"),
        (lambda: built(layers.RNN([layers.GRUCell(3)] * 1)), "its cell is a StackedRNNCells"),
        (
            lambda: built(
                layers.Bidirectional(layers.GRU(3, go_backwards=True), backward_layer=layers.GRU(3))
            ),
            "its forward layer has go_backwards",
        ),
    ],
)
def test_what_cannot_be_converted_is_named(make, message):
    with pytest.raises(rnnops.InputError, match=message):
        rnnops.from_keras(make())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.keras"


def save(path, *stack):
    model = keras.Sequential([keras.Input((None, 2)), *stack])
    model.save(path)
    return model


def test_a_file_gives_what_its_layers_give(path):
    options = {"return_sequences": True}
    narrow = layers.LSTM(2, name="c", dtype="bfloat16", recurrent_initializer="normal", **options)
    inner = keras.Sequential([narrow], name="inner")
    model = save(
        path,
        layers.LSTM(3, name="a", **options),
        layers.Dense(2),
        layers.Bidirectional(layers.GRU(2, **options), name="b"),
        inner,
        layers.LSTM(3, name="d", use_bias=False, **options),
        layers.SimpleRNN(2, name="e", **options),
        layers.RNN(layers.LSTMCell(2), name="f"),
    )
    found = rnnops.load(path)
    assert list(found) == ["a", "b", "inner/c", "d", "e", "f"]
    for name, rnn in found.items():
        layer = narrow if "/" in name else model.get_layer(name)
        assert_same_rnn(rnn, rnnops.from_keras(layer))


def test_a_functional_model(path):
    x, gru = keras.Input((None, 2)), layers.GRU(3, name="shared")
    keras.Model(x, gru(x) + gru(2 * x)).save(path)
    assert_same_rnn(rnnops.load(path)["shared"], rnnops.from_keras(gru))


def test_a_file_without_a_recurrent_layer(path):
    save(path, layers.Dense(2))
    with refused(path, "no LSTM, GRU or SimpleRNN layer"):
        rnnops.load(path)


def rewrite(path, name, contents):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, stored in (members | {name: contents}).items():
            archive.writestr(each, stored)


def test_a_file_of_keras_2_whose_activations_differ(path):
    save(path, layers.GRU(2))
    rewrite(path, "metadata.json", '{"keras_version": "2.15.0"}')
    with refused(path, "Keras 2.15.0 saved it"):
        rnnops.load(path)


def test_damaged_files_give_nothing_but_clear_errors(path):
    save(path, layers.Bidirectional(layers.GRU(2)))
    config = path.with_name("config.json")
    with zipfile.ZipFile(path) as archive:
        config.write_bytes(archive.read(config.name))

    def load_with_that_config():
        rewrite(path, config.name, config.read_bytes())
        rnnops.load(path)

    assert_survives_damage(config, load_with_that_config, 150)
    save(path, layers.GRU(2))
    assert_survives_damage(path, lambda: rnnops.load(path), 150)
