import re
import struct

import numpy as np
import pytest

import rnnops
from support.model_files import (
    DARKNET_NAMES,
    assert_survives_damage,
    darknet_files,
    darknet_golden,
    refused,
)
from support.specimens import oracle

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


@pytest.fixture
def copy(tmp_path):
    """The arguments of `load_darknet` for a golden network, in files that may be changed."""

    def copy(name):
        *files, dialect = darknet_files(name)
        for file in files:
            (tmp_path / file.name).write_bytes(file.read_bytes())
        return *(tmp_path / file.name for file in files), dialect

    return copy


@pytest.fixture
def write(tmp_path):
    def write(sections, values, version=(0, 2, 0), seen=8):
        cfg, weights = tmp_path / "net.cfg", tmp_path / "net.weights"
        cfg.write_text(f"[net]\ninputs=1\n{sections}")
        header = struct.pack("<3i", *version) + bytes(seen)
        weights.write_bytes(header + np.array(values, "<f4").tobytes())
        return cfg, weights

    return write


def predict(network, inputs):
    return oracle(network)(np.array(inputs, float)[:, None, None]).y[:, 0]


@pytest.mark.parametrize("impl", ["reference", "native"])
@pytest.mark.parametrize("name", DARKNET_NAMES)
def test_it_predicts_what_darknet_does(name, impl):
    network, x, y = darknet_golden(name)
    run = rnnops.compile(network, impl)
    np.testing.assert_allclose(run(x).y, y, rtol=0, atol=1e-5)
    stream = run.stream()
    np.testing.assert_allclose([stream(step[None])[0] for step in x], y, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["lstm", "gru", "rnn_bn_small_variance"])
def test_the_other_dialect_gives_other_numbers(name, copy):
    cfg, weights, _ = copy(name)
    cfg.write_text(cfg.read_text() + "hidden=6\n")
    _, x, y = darknet_golden(name)
    assert np.abs(oracle(rnnops.load_darknet(cfg, weights, "alexeyab"))(x).y - y).max() > 1e-3


@pytest.mark.parametrize("dialect", [{}, {"dialect": "yolo"}])
def test_the_dialect_is_always_asked_for(dialect):
    with pytest.raises(rnnops.InputError, match="expected pjreddie or alexeyab"):
        rnnops.load_darknet(*darknet_files("lstm")[:2], **dialect)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lhtan", [-0.005, 0.5, 1.0005, 1.004]),
        ("plse", [-0.01, 0.5625, 0.6875, 1.01]),
        ("stair", [-3, 0, 0.5, 2]),
    ],
)
def test_the_activations_that_no_golden_file_has(name, expected, write):
    network = rnnops.load_darknet(*write(f"[conn]\nactivation={name}", [0, 1]), "pjreddie")
    np.testing.assert_allclose(predict(network, [-5, 0.5, 1.5, 5])[:, 0], expected)


def test_softmax_groups_and_temperature(write):
    sections = "[conn]\noutput=4\nactivation=linear\n[soft]\ngroups=2\ntemperature=.5"
    files = write(sections, [0, 0, 0, 0, 0, np.log(3) / 2, 500, 500])
    y = predict(rnnops.load_darknet(*files, "pjreddie"), [1])
    np.testing.assert_allclose(y, [[0.25, 0.75, 0.5, 0.5]], rtol=1e-6)


def test_dontloadscales_keeps_the_statistics_that_darknet_starts_with(write):
    files = write("[conn]\nactivation=linear\nbatch_normalize=1\ndontloadscales=1", [2, 3e-6])
    np.testing.assert_allclose(predict(rnnops.load_darknet(*files, "pjreddie"), [1]), 5, rtol=1e-6)


@pytest.mark.parametrize(("dialect", "seen"), [("pjreddie", 4), ("alexeyab", 8)])
def test_the_dialects_differ_in_a_transposed_header(dialect, seen, write):
    files = write("[conn]\nactivation=linear", [2, 3], version=(1001, 0, 0), seen=seen)
    assert predict(rnnops.load_darknet(*files, dialect), [1]) == 5


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: re.sub(r"(?<=[]0-9])\n", "  # why\n; not\n\n", text).encode(),
        lambda text: f"# réseau\n{text}".encode("cp1252"),
        lambda text: text.replace("=", " =\t").rstrip().encode(),
        lambda text: text.replace("inputs=12", "height=2\nwidth=2\nchannels=3.0").encode(),
    ],
)
def test_a_cfg_as_people_save_it_reads_as_a_clean_one(save, copy):
    cfg, *others = copy("rnn_bn_wordpred")
    cfg.write_bytes(save(cfg.read_text()))
    clean, x, _ = darknet_golden("rnn_bn_wordpred")
    np.testing.assert_array_equal(
        oracle(rnnops.load_darknet(cfg, *others))(x).y, oracle(clean)(x).y
    )


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ("[convolutional]", r"\[convolutional\] at line 3: the section is unknown"),
        ("[cost]\n[conn]", r"\[cost\] at line 3: .* a final \[cost\]"),
        ("[rnn]\nactivation=mish", r"\[rnn\] at line 3: activation is 'mish'"),
        ("[rnn]\nactivation=leaky # note", "'leaky#note', which is ambiguous.* uses relu"),
        ("[conn]\nactivation=tanh;", "'tanh;', which is ambiguous"),
        ("[conn]\nactivation=tanh\xa0", "which is ambiguous"),
        ("[conn]\nActivation=tanh", "the key 'Activation' is ambiguous"),
        ("[rnn]\nshortcut\xa0=1", "the key 'shortcut.*' is ambiguous"),
        ("[lstm]\noutput=1,024", "output is '1,024'; expected a whole number"),
        ("[lstm]\noutput=0", "output is 0"),
        ("[lstm]\nbatch_normalize=yes", "batch_normalize is 'yes'"),
        ("[lstm]\ndontload=1", "random weights"),
        ("[lstm]\noutput: 5", "line 4 is 'output: 5'"),
        ("[conn]\n[softmax]\ntemperature=1,5", "temperature is '1,5'"),
        ("[conn]\n[softmax]\ntemperature=0", "temperature is 0"),
        ("[conn]\n[softmax]\ngroups=2", "groups is 2"),
        ("[conn]\n[softmax]\ntree=data/9k.tree", "over a tree"),
        ("[dropout]", "no layer with weights"),
        pytest.param("#" * 2**20, "may have 1,048,576", id="long"),
    ],
)
def test_a_bad_section_is_named_with_its_line(sections, cause, write):
    cfg, weights = write(sections, [0, 1])
    with refused(cfg, cause):
        rnnops.load_darknet(cfg, weights, "pjreddie")


@pytest.mark.parametrize(
    ("index", "change", "cause"),
    [
        (0, lambda whole: LFS_POINTER, "git lfs pull"),
        (0, lambda whole: whole.replace(b"[net]", b"[gru]"), r"does not start with a \[net\]"),
        (0, lambda whole: whole.replace(b"inputs", b"input"), "gives no inputs"),
        (0, lambda whole: whole.decode().encode("utf-16"), "not UTF-8"),
        (1, lambda whole: LFS_POINTER, "git lfs pull"),
        (1, lambda whole: b"", "it is empty"),
        (1, lambda whole: whole[:7], "truncated"),
        (1, lambda whole: whole[:-4], "truncated.* 1,296 bytes.* needs 1,300"),
        (1, lambda whole: whole + bytes(4), "oversized.* 1,304 bytes.* needs 1,300"),
        (1, lambda whole: whole[:-4] + struct.pack("<f", -1), "negative variance"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(index, change, cause, copy):
    arguments = copy("ab_lstm_bn")
    arguments[index].write_bytes(change(arguments[index].read_bytes()))
    with refused(arguments[index], cause):
        rnnops.load_darknet(*arguments)


def test_sizes_are_checked_before_memory_is_taken(write):
    cfg, weights = write("[lstm]\noutput=999999999", [0, 1])
    with refused(weights, "truncated"):
        rnnops.load_darknet(cfg, weights, "pjreddie")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("index", [0, 1], ids=["cfg", "weights"])
@pytest.mark.parametrize("name", ["cfg_syntax", "lstm_bn", "ab_rnn_hidden"])
def test_damaged_files_give_nothing_but_clear_errors(name, index, copy):
    arguments = copy(name)

    def load_and_run():
        network = rnnops.load_darknet(*arguments)
        rnnops.compile(network, "reference")(np.ones((1, 1, network.input_size)))

    assert_survives_damage(arguments[index], load_and_run, 250)


def test_a_comment_after_relu_means_relu_either_way(write):
    files = write("[conn]\nactivation=relu # as Darknet takes any unknown word", [0, -1])
    assert predict(rnnops.load_darknet(*files, "pjreddie"), [1]) == 0
