import re

import pytest

import rnnops
from support.specimens import COMMON

pytest.importorskip("onnx")


def assert_refused(path, cause):
    with pytest.raises(rnnops.FormatError, match=f"^{re.escape(str(path))}: .*{cause}"):
        rnnops.load(path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"PK\x03\x04archive/data.pkl", "a zip archive"),
        (b"\x80\x02}q\x00.", "a pickle"),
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
