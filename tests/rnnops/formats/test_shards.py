import json

import pytest

import rnnops
from support.model_files import assert_survives_damage, refused
from support.specimens import assert_same_rnn

torch = pytest.importorskip("torch")
save_file = pytest.importorskip("safetensors.torch").save_file

LAYER = torch.nn.LSTM(2, 3, 2)
NUMBERED = ["m-00001-of-00002.safetensors", "m-00002-of-00002.safetensors"]


def save(folder, files, cut=4, **index):
    """The paths of the index and the shards. The second shard begins at tensor number `cut`."""
    state = LAYER.state_dict()
    places = {name: files[place >= cut] for place, name in enumerate(state)}
    for file in files:
        part = {name: tensor for name, tensor in state.items() if places[name] == file}
        (torch.save if file.endswith(".bin") else save_file)(part, folder / file)
    (folder / "m.index.json").write_text(json.dumps({"weight_map": places} | index))
    return [folder / name for name in ("m.index.json", *files)]


def assert_whole(*paths):
    for path in paths:
        assert_same_rnn(rnnops.load(path)["lstm"], rnnops.from_torch(LAYER))


@pytest.mark.parametrize("cut", [2, 4], ids=["before-the-biases", "before-a-layer"])
@pytest.mark.parametrize(
    "files", [NUMBERED, ["a.safetensors", "b.safetensors"], ["a.bin", "b.bin"]]
)
def test_the_index_and_each_shard_give_the_whole_model(files, cut, tmp_path):
    assert_whole(*save(tmp_path, files, cut))


@pytest.mark.parametrize(
    "files",
    [NUMBERED, ["model-0-of-2.bin", "model-1-of-2.bin"], ["model-0-of-1.bin", "model-1-of-1.bin"]],
)
def test_numbered_shards_need_no_index(files, tmp_path):
    index, *shards = save(tmp_path, files)
    index.unlink()
    assert_whole(*shards)


def test_a_whole_file_beside_another_models_index(tmp_path):
    save(tmp_path, NUMBERED)[1].unlink()
    (tmp_path / "other.index.json").write_text("{")
    save_file(LAYER.state_dict(), tmp_path / "fold-1-of-5.safetensors")
    assert_whole(tmp_path / "fold-1-of-5.safetensors")


def test_a_missing_shard_is_named(tmp_path):
    index, first, second = save(tmp_path, NUMBERED)
    second.unlink()
    for path in (index, first):
        with refused(path, f"shard {second.name}: No such file"):
            rnnops.load(path)
        index.unlink(missing_ok=True)  # the first shard's own name says that there is a second


def test_the_index_may_name_tied_tensors(tmp_path):
    tied = {f"tied.{name}": name for name in LAYER.state_dict()}
    index, *_ = save(tmp_path, NUMBERED, metadata={"total_size": 1, **tied})
    assert_same_rnn(rnnops.load(index)["tied"], rnnops.from_torch(LAYER))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"hidden_size": 3}', "JSON with no weight_map"),
        ('{"weight_map": {"a": "b",}}', "not valid JSON"),
        ('{"weight_map": {"a": "b", "a": "c"}}', "'a' has two values"),
        ('{"weight_map": {"a": "../b"}}', "expected the name of a file beside it"),
        (
            json.dumps({"weight_map": {"a": NUMBERED[0]}}),
            f"puts a in {NUMBERED[0]}, which lacks it",
        ),
    ],
)
def test_a_bad_index(text, cause, tmp_path):
    index, *_ = save(tmp_path, NUMBERED)
    index.write_text(text)
    with refused(index, cause):
        rnnops.load(index)


def test_damaged_indexes_give_nothing_but_clear_errors(tmp_path):
    index, *_ = save(tmp_path, NUMBERED)
    assert_survives_damage(index, lambda: rnnops.load(index), 150)
