import pwd

import pytest

import rnnops
from rnnops import cache

CONTENT = bytes(range(256))
DAMAGE = {
    "empty": lambda stored: b"",
    "halved": lambda stored: stored[: len(stored) // 2],
    "a byte short": lambda stored: stored[:-1],
    "no checksum": lambda stored: CONTENT,
    "longer": lambda stored: stored + b"\0",
    "zeros": lambda stored: bytes(len(stored)),
    "garbage": lambda stored: b"rubbish" * 50,
    "a bit flipped": lambda stored: stored[:100] + bytes([stored[100] ^ 4]) + stored[101:],
}


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("RNNOPS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write(draft):
    draft.write_bytes(CONTENT)


@pytest.mark.parametrize("content", [CONTENT, b""], ids=len)
def test_what_is_intact_is_made_once(content):
    assert cache.cached_bytes("a", lambda: content) == content
    assert cache.cached_bytes("a", pytest.fail) == content
    assert cache.cached_file("a", pytest.fail).read_bytes().startswith(content)


@pytest.mark.parametrize("name", DAMAGE)
def test_what_is_damaged_is_made_again(name):
    path = cache.cached_file("a", write)
    intact = path.read_bytes()
    path.write_bytes(DAMAGE[name](intact))
    assert cache.cached_file("a", write).read_bytes() == intact
    path.write_bytes(DAMAGE[name](intact))
    assert cache.cached_bytes("a", lambda: b"anew") == b"anew"


def test_a_file_under_another_name_is_not_taken(directory):
    cache.cached_file("a", write).rename(directory / "b")
    assert cache.read("b") is None


@pytest.mark.parametrize("chosen", ["", "~/kernels"])
def test_without_a_home_the_variable_is_named(chosen, monkeypatch):
    monkeypatch.setenv("RNNOPS_CACHE", chosen)
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(rnnops.BuildError, match=r"no home directory.*RNNOPS_CACHE"):
        cache.cached_file("a", write)


def test_a_library_that_the_system_will_not_load_names_the_variable():
    with pytest.raises(rnnops.BuildError, match=r"cannot be loaded.*noexec.*RNNOPS_CACHE"):
        cache.load_library(cache.cached_file("a.so", write))
