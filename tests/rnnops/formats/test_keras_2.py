"""Files that Keras 2 saved, against what it computed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rnnops
from support.model_files import assert_survives_damage, refused
from support.specimens import assert_all_close, assert_same_rnn

h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be read")
SAVED = Path(__file__).with_name("keras2")


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_each_layer_computes_what_keras_2_did(name):
    layers, outputs = rnnops.load(SAVED / name), dict(np.load(SAVED / "outputs.npz"))
    x = outputs.pop("x")
    assert (set(layers), list(layers.unread)) == (set(outputs), ["own"])
    for name, rnn in layers.items():
        y = rnnops.compile(rnn, "reference", batch_first=True)(x).y
        assert_all_close([y[:, ::-1] if rnn.direction == "reverse" else y], [outputs[name]], 1e-5)


def test_a_fixed_initial_state_is_not_taken_for_zeros():
    with refused(SAVED / "fixed_state.h5", "the model calls it with a fixed initial_state"):
        rnnops.load(SAVED / "fixed_state.h5")


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(SAVED / "model.h5", tmp_path))


def described(file):
    layers = json.loads(file.attrs["model_config"])["config"]["layers"]
    return {each["name"]: each for each in layers}


def describe(file, *layers):
    """As the first versions of Keras 2 did, in bytes and with a bare list."""
    parts = [{key: each[key] for key in ("class_name", "config")} for each in layers]
    file.attrs["model_config"] = np.bytes_(
        json.dumps({"class_name": "Sequential", "config": parts})
    )
    file.attrs["keras_version"] = np.bytes_("2.0.8")


def test_an_early_file_with_the_sizes_of_its_input(path):
    expected = rnnops.load(path)
    with h5py.File(path, "r+") as file:
        hard, both = (described(file)[name] for name in ("hard", "both"))
        hard["config"]["batch_input_shape"] = [None, 7, 2]
        del both["config"]["layer"]["module"], both["config"]["layer"]["config"]["reset_after"]
        describe(file, hard, both)
    layers = rnnops.load(path)
    assert [(each.steps, each.batch) for each in layers.uses.values()] == [(7, 0), (7, 0)]
    for name, rnn in layers.items():
        assert_same_rnn(rnn, expected[name])


def test_weights_that_neither_names_nor_order_place_are_refused(path):
    with h5py.File(path, "r+") as file:
        inner = described(file)["inner"]
        inner["config"]["layers"][1]["config"]["name"] = "renamed"  # and it is frozen
        describe(file, inner)
    with refused(path, "does not tell which weights of inner it has"):
        rnnops.load(path)


def test_cudnns_layers_are_refused_by_name(path):
    with h5py.File(path, "r+") as file:
        describe(file, described(file)["hard"] | {"class_name": "CuDNNLSTM"})
    with refused(path, "layer 'hard': its cell belongs to the class CuDNNLSTM"):
        rnnops.load(path)


def test_other_hdf5_files_are_named(path):
    with h5py.File(path, "r+") as file:
        file.attrs["keras_version"] = "1.2.2"
    with refused(path, "Keras 1 saved it"):
        rnnops.load(path)
    h5py.File(path, "w").close()
    with refused(path, "an HDF5 file, but no Keras model"):
        rnnops.load(path)


def test_a_damaged_description_gives_nothing_but_clear_errors(path):
    text = path.with_name("config.json")
    with h5py.File(path) as file:
        text.write_text(json.dumps([described(file)["both"]]))

    def load_with_that_text():
        with h5py.File(path, "r+") as file:
            whole = b'{"class_name": "Model", "config": {"layers": %s}}' % text.read_bytes()
            file.attrs["model_config"] = np.bytes_(whole)
        rnnops.load(path)

    assert_survives_damage(text, load_with_that_text, 40)
