"""Against Keras itself, on its PyTorch backend."""

import os
import zipfile

import numpy as np
import pytest

import rnnops
from support.model_files import assert_survives_damage, refused
from support.specimens import assert_all_close, assert_same_rnn

torch = pytest.importorskip("torch")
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


def stack_of_two(**options):
    return layers.RNN([layers.LSTMCell(4), layers.LSTMCell(4)], return_sequences=True, **options)


def ours(rnn):
    return rnnops.compile(rnn, "reference", batch_first=True)(X).y


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.GRU(4, return_sequences=True, stateful=True),
        lambda: layers.Bidirectional(layers.LSTM(4, return_sequences=True, stateful=True)),
        lambda: stack_of_two(stateful=True),
    ],
)
def test_a_stateful_layer_goes_on_from_its_present_state(make):
    layer = built(make())
    assert not rnnops.from_keras(layer).initial_state
    layer(X)
    assert_all_close([ours(rnnops.from_keras(layer))], [layer(X).detach().numpy()], 1e-5)


def test_each_merge_mode_is_made_of_the_two_halves():
    for mode, merge in {"sum": np.add, "mul": np.multiply, "ave": lambda a, b: (a + b) / 2}.items():
        layer = built(layers.Bidirectional(layers.GRU(4, return_sequences=True), mode))
        halves = np.split(ours(rnnops.from_keras(layer)), 2, axis=2)
        assert_all_close([merge(*halves)], [layer(X).detach().numpy()], 1e-5)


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
        (lambda: built(layers.RNN([layers.GRUCell(3), layers.GRUCell(4)])), "its cells differ"),
        (lambda: built(layers.RNN([layers.GRUCell(3), layers.LSTMCell(3)])), "its cells differ"),
        (lambda: built(layers.Bidirectional(stack_of_two())), "never meet"),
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


def test_stacked_cells_are_the_layers_of_one_rnn(path):
    model = save(path, stack_of_two(name="both"))
    assert_all_close([ours(rnnops.load(path)["both"])], [model(X).detach().numpy()], 1e-5)


class Block(layers.Layer):
    """Its configuration describes the layer inside it."""

    def __init__(self, inner, **options):
        super().__init__(**options)
        self.body = inner

    def call(self, x):
        return self.body(x)

    def get_config(self):
        return super().get_config() | {"inner": keras.saving.serialize_keras_object(self.body)}


class Rescaling(Block):
    def build(self, shape):
        self.gain = self.add_weight(shape=())
        self.body.build(shape)


class Closed(layers.Layer):
    def build(self, shape):
        self.encoder, self.step = layers.GRU(2, return_sequences=True), layers.LSTMCell(2)
        self.encoder.build(shape)
        self.step.build(shape[::2])

    def call(self, x):
        return self.encoder(x)


@pytest.mark.filterwarnings("error:.*cannot be read", "ignore:.*build")
def test_layers_inside_wrappers_and_shared_ones_are_read(path):
    word, inner, shared = (
        layers.LSTM(2, name=name, return_sequences=name != "word")
        for name in ("word", "inner", "shared")
    )
    x = keras.Input((3, 5, 2))
    y = shared(Block(inner, name="block")(layers.TimeDistributed(word, name="each")(x)))
    keras.Model(x, keras.Sequential([shared], name="again")(y)).save(path)
    found = rnnops.load(path)
    assert list(found) == ["each/word", "block/inner", "shared"]
    for rnn, layer in zip(found.values(), (word, inner, shared), strict=True):
        assert_same_rnn(rnn, rnnops.from_keras(layer))


@pytest.mark.filterwarnings("ignore:.*build")
def test_each_layer_that_cannot_be_read_is_named_beside_the_others(path):
    save(
        path,
        layers.GRU(2, name="plain", return_sequences=True),
        layers.GRU(2, "gelu", name="gelu", return_sequences=True),
        Own(2, name="own", return_sequences=True),
        Closed(name="closed"),
        Rescaling(layers.GRU(2, return_sequences=True), name="scaled"),
        layers.Reshape((-1, 2, 1)),
        layers.ConvLSTM1D(1, 1, name="conv"),
    )
    with pytest.warns(UserWarning, match="6 of its 7 recurrent layers cannot be read.*'gelu'"):
        found = rnnops.load(path)
    assert list(found) == ["plain"]
    assert set(found.unread) == {
        "gelu",
        "own",
        "closed/encoder",
        "closed/step",
        "scaled/body",
        "conv",
    }
    with pytest.raises(rnnops.FormatError, match="layer 'own': its cell belongs to the class Own"):
        found["own"]


def test_a_wrapped_pytorch_layer_is_named(path):
    x = keras.Input((2,))
    keras.Model(x, layers.TorchModuleWrapper(torch.nn.GRUCell(2, 2), "inner", (None, 2))(x)).save(
        path
    )
    with refused(path, "layer 'inner': its cell belongs to the class TorchModuleWrapper"):
        rnnops.load(path)


def test_a_fixed_initial_state_is_not_taken_for_zeros(path):
    x = keras.Input((None, 2), batch_size=1)
    keras.Model(x, layers.GRU(2, name="g")(x, initial_state=keras.ops.zeros((1, 2)))).save(path)
    assert list(rnnops.load(path)) == ["g"]
    keras.Model(x, layers.GRU(2, name="g")(x, initial_state=keras.ops.ones((1, 2)))).save(path)
    with refused(path, "layer 'g': the model calls it with a fixed initial_state"):
        rnnops.load(path)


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


@pytest.mark.filterwarnings("error:.*cannot be read")
def test_the_h5_of_keras_3_has_its_hard_sigmoid_and_its_sizes(path):
    both = layers.Bidirectional(layers.LSTM(2, "tanh", "hard_sigmoid", return_sequences=True))
    inner = [layers.GRU(2, name=name, return_sequences=True) for name in ("first", "second")]
    model = keras.Sequential([keras.Input((5, 2), 3), both, keras.Sequential(inner)])
    model.save_weights(weights := path.with_suffix(".weights.h5"))
    with refused(weights, r'only the weights .* model.save\("model.h5"\)'):
        rnnops.load(weights)
    for file in (path, path.with_suffix(".h5")):
        model.save(file)
        found = rnnops.load(file)
        assert {(each.steps, each.batch) for each in found.uses.values()} == {(5, 3)}
        for rnn, layer in zip(found.values(), (both, *inner), strict=True):
            assert_same_rnn(rnn, rnnops.from_keras(layer))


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
