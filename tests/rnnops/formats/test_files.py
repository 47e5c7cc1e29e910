import zipfile

import pytest

import rnnops
from support.model_files import darknet_files, refused
from support.specimens import COMMON

pytest.importorskip("onnx")


def assert_refused(path, cause):
    with refused(path, cause):
        rnnops.load(path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"PK\x03\x04archive/data.pkl", "truncated or damaged zip"),
        (b"\x1c\0\0\0TFL3\x14\0", "a TFLite .* not read"),
        (b"\x14\0\0\0ORTM", "own .ort format"),
        (b'<?xml version="1.0"?>\n<net name="m">', "an OpenVINO IR model"),
        (b"model.ckpt".ljust(257, b"\0") + b"ustar", "a tar archive"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"<!DOCTYPE html><title>Not found</title>", "a web page"),
        (b"\x08\x07", "not an ONNX model"),
    ],
)
def test_another_kind_of_file(contents, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert_refused(tmp_path / "model.onnx", cause)


def test_a_name_tells_only_what_the_contents_do_not(tmp_path):
    path = tmp_path / "saved_model.pb"
    path.write_bytes(b"\nK\n\x01a\x12\x0bPlaceholder")
    assert_refused(path, "by its name it is a TensorFlow graph")
    assert_refused(tmp_path, "a TensorFlow SavedModel")
    path.write_bytes(rnnops.to_onnx(COMMON["lstm"]).SerializeToString())
    assert rnnops.load(path)


def test_a_truncated_file(tmp_path):
    whole = rnnops.to_onnx(COMMON["lstm"]).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(whole[: len(whole) // 2])
    assert_refused(tmp_path / "model.onnx", "truncated")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "model.onnx").open("wb") as file:
        file.truncate(2**31)  # a hole, which takes no room
    assert_refused(tmp_path / "model.onnx", "under 2 GiB")


def test_what_is_no_file(tmp_path):
    assert_refused(tmp_path / "absent.onnx", "No such file")
    assert_refused(tmp_path, "a folder")
    with pytest.raises(rnnops.InputError, match="path is a bytes"):
        rnnops.load(b"\x08\x07")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [(b"text", "neither a PyTorch"), (bytes(2**22), "claim to unpack to")],
    ids=["other", "inflating"],
)
def test_a_zip_of_something_else(contents, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes", contents)
    assert_refused(tmp_path / "model.pt", cause)


def test_darknet_has_a_function_of_its_own():
    for file in darknet_files("lstm")[:2]:
        assert_refused(file, "use rnnops.load_darknet")
