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
        (b"\x89HDF\r\n", "save it as .keras"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"<!DOCTYPE html><title>Not found</title>", "not an ONNX model"),
        (b"\x08\x07", "not an ONNX model"),
    ],
)
def test_another_kind_of_file(contents, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert_refused(tmp_path / "model.onnx", cause)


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
