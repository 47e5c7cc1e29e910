import errno
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

import rnnops
from rnnops.cpu import CLANG, GCC, NATIVE, FusedCPU, Variant, build
from support.specimens import COMMON, arguments, assert_all_close


@pytest.fixture(scope="module")
def real_library():
    return build.build(NATIVE.variant)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    directory = tmp_path / "a cache"
    monkeypatch.setenv("RNNOPS_CACHE", str(directory))
    return directory


@pytest.fixture
def compiler(tmp_path):
    """Makes a stand-in compiler from a line of shell, in which $out is the file to write."""

    def make(line, version="1.0"):
        path = tmp_path / f"cxx-{version}"
        path.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && echo "cxx {version}" && exit\n'
            f"for out; do :; done\n{line}\n"
        )
        path.chmod(0o755)
        return Variant(str(path))

    return make


@pytest.fixture
def warm(real_library, cache, compiler):
    """A variant whose float32 library is in the cache."""
    variant = compiler(f'cp "{real_library}" "$out"')
    build.build(variant)
    return FusedCPU("warm", variant)


def uninstall(variant):
    Path(variant.command).unlink()
    build.compiler_version.cache_clear()


def upgrade(variant):
    script = Path(variant.command)
    script.write_text(script.read_text().replace("cxx 1.0", "cxx 2.0"))
    build.compiler_version.cache_clear()


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


def in_another_process(variant):
    code = f"from rnnops.cpu import *; FusedCPU('x', Variant({variant.compiler!r})).build()"
    return subprocess.Popen([sys.executable, "-c", code])


@pytest.mark.parametrize("impl", [GCC, CLANG], ids=lambda each: each.name)
def test_the_source_builds_with_no_warning(impl):
    if reason := impl.unavailable():
        pytest.skip(reason)
    strict = replace(impl.variant, flags=(*impl.variant.flags, "-Werror"))
    assert build.build(strict).exists()
    assert build.load_cell(strict, rnnops.MinGRUCell())


def test_a_missing_compiler_is_named_with_the_remedy(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "'no-such-compiler' was not found. Install" in NATIVE.unavailable()
    with pytest.raises(rnnops.UnavailableError, match="no-such-compiler"):
        rnnops.compile(COMMON["gru"])


@pytest.mark.parametrize("command", ["false", "'unclosed"])
def test_a_command_that_is_no_compiler(command):
    assert repr(command) in FusedCPU("odd", Variant(command)).unavailable()


def test_a_variant_for_another_cpu_is_unavailable():
    assert "lacks abacus" in FusedCPU("odd", Variant(cpu_features=("abacus",))).unavailable()


def test_a_failed_build_shows_the_compilers_words_and_leaves_nothing(cache, compiler):
    variant = compiler('echo half > "$out"; echo "error: no luck" >&2; exit 3')
    with pytest.raises(rnnops.BuildError, match=r"(?s)exit status 3.*error: no luck"):
        build.load(variant)
    assert not list(cache.iterdir())


def test_a_damaged_library_is_built_again_and_not_loaded(warm):
    path = build.build(warm.variant)
    intact = path.read_bytes()
    halve(path)
    assert in_another_process(warm.variant).wait() == 0
    assert path.read_bytes() == intact


def test_a_warm_cache_needs_no_compiler(warm):
    details = warm.details()
    uninstall(warm.variant)
    assert (warm.unavailable(), warm.details()) == (None, details)
    assert warm.build().endswith("by cxx 1.0")
    rnn, x = COMMON["gru"], arguments(COMMON["gru"])["x"]
    assert_all_close(rnnops.compile(rnn, warm)(x), rnnops.compile(rnn)(x), 0)


def test_without_a_compiler_each_cell_needs_its_own_library(warm):
    source = build.SOURCE_DIRECTORY / "cell.cpp"
    first, second = (build.build(warm.variant, source, equations=text) for text in "ab")
    uninstall(warm.variant)
    assert build.build(warm.variant, source, equations="a") == first != second
    with pytest.raises(rnnops.UnavailableError, match="has no code for this cell"):
        rnnops.compile(rnnops.RNN.random(rnnops.MinGRUCell(), 2, 3), warm)


@pytest.mark.parametrize("change", ["sources", "flags", "cpu", "command", "damage"])
def test_without_a_compiler_no_other_binary_is_taken(warm, change, cache, tmp_path, monkeypatch):
    uninstall(variant := warm.variant)
    match change:
        case "sources":
            monkeypatch.setattr(build, "HEADER_DIRECTORY", tmp_path)
        case "flags":
            variant = replace(variant, flags=("-O3",))
        case "cpu":
            monkeypatch.setattr(build, "cpu_identity", lambda: ("another",))
        case "command":
            variant = replace(variant, compiler="no-such-compiler")
        case "damage":
            halve(*cache.glob("*.so"))
    assert "was not found" in FusedCPU("cold", variant).unavailable()
    with pytest.raises(rnnops.UnavailableError, match=r"was not found.*RNNOPS_CACHE"):
        build.build(variant)


def test_without_a_compiler_each_precision_needs_its_own_library(cache, compiler):
    variant = compiler('echo built > "$out"')
    path = build.build(variant, precision="int8")
    uninstall(variant)
    assert FusedCPU("int8", variant).unavailable() is None
    assert build.build(variant, precision="int8") == path
    with pytest.raises(rnnops.UnavailableError, match="has no float32 kernels"):
        build.build(variant)


def test_a_new_compiler_builds_again_and_is_remembered(warm):
    older = build.build(warm.variant)
    upgrade(warm.variant)
    newer = build.build(warm.variant)
    uninstall(warm.variant)
    assert build.build(warm.variant) == newer != older
    assert warm.details()["compiler"] == "cxx 2.0"


def test_a_warm_cache_may_be_read_only(warm, tmp_path, monkeypatch):
    def refuse(**_):  # permissions would not stop root
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(tempfile, "TemporaryDirectory", refuse)
    alias = Variant(shutil.copy(warm.variant.command, f"{tmp_path}/alias"))
    path = build.build(alias)
    uninstall(warm.variant)
    assert build.build(warm.variant) == path


def test_a_cache_that_cannot_be_written(cache, compiler):
    cache.touch()
    with pytest.raises(rnnops.BuildError, match=r"cannot be written.*RNNOPS_CACHE"):
        build.build(compiler('touch "$out"'))


def test_a_second_build_comes_from_the_cache(cache, compiler, tmp_path):
    variant = compiler(f'touch "$out"; echo ran >> {tmp_path}/log')
    assert build.build(variant) == build.build(variant) == next(cache.glob("*.so"))
    assert (tmp_path / "log").read_text() == "ran\n"


def test_the_key_follows_all_that_the_binary_depends_on(compiler, tmp_path, monkeypatch):
    variant = compiler("")
    keys = [build.build_key(variant)]
    for name, file in ("SOURCE_DIRECTORY", "pool.h"), ("HEADER_DIRECTORY", "cells.h"):
        copy = shutil.copytree(getattr(build, name), tmp_path / name)
        monkeypatch.setattr(build, name, copy)
        assert build.build_key(variant) == keys[-1]
        (copy / file).write_text("// changed")
        keys.append(build.build_key(variant))
    keys.append(build.build_key(replace(variant, flags=("-O3",))))
    keys.append(build.build_key(Variant(f"{variant.compiler} --version")))
    keys.append(build.build_key(compiler("", version="2.0")))
    monkeypatch.setattr(build, "cpu_identity", lambda: ("another",))
    keys.append(build.build_key(variant))
    assert len(set(keys)) == len(keys)


def test_one_compiler_under_two_names_makes_one_binary(tmp_path):
    if reason := GCC.unavailable():
        pytest.skip(reason)
    (alias := tmp_path / "c++").symlink_to(shutil.which("g++"))
    assert build.build_key(Variant(str(alias))) == build.build_key(Variant("g++"))


def test_processes_can_build_at_once(real_library, cache, compiler):
    variant = compiler(f'sleep 0.3; cp "{real_library}" "$out"')
    processes = [in_another_process(variant) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sorted(each.suffix for each in cache.iterdir()) == [".so", ".version"]


def test_importing_rnnops_loads_no_kernels_and_no_framework():
    code = "import sys, rnnops; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rnnops.cpu", "torch", "onnx", "cupy", "scipy"} & set(loaded)
