import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import rnnops
from rnnops.cpu import CLANG, GCC, NATIVE, FusedCPU, Variant, build
from support.specimens import COMMON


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


@pytest.mark.parametrize("impl", [GCC, CLANG], ids=lambda each: each.name)
def test_the_source_builds_with_no_warning(impl):
    if reason := impl.unavailable():
        pytest.skip(reason)
    assert build.build(replace(impl.variant, flags=(*impl.variant.flags, "-Werror"))).exists()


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


def test_a_damaged_library_is_named(cache, compiler):
    with pytest.raises(rnnops.BuildError, match=r"cannot be loaded.*Delete .*a cache"):
        build.load(compiler('echo rubbish > "$out"'))


def test_a_cache_that_cannot_be_written(cache, compiler):
    cache.touch()
    with pytest.raises(rnnops.BuildError, match=r"cannot be written.*RNNOPS_CACHE"):
        build.build(compiler('touch "$out"'))


def test_a_second_build_comes_from_the_cache(cache, compiler, tmp_path):
    variant = compiler(f'touch "$out"; echo ran >> {tmp_path}/log')
    assert build.build(variant) == build.build(variant) == next(cache.iterdir())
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
    code = f"from rnnops.cpu import *; FusedCPU('x', Variant({variant.compiler!r})).build()"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(list(cache.iterdir())) == 1


def test_importing_rnnops_loads_no_kernels_and_no_framework():
    code = "import sys, rnnops; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rnnops.cpu", "torch", "onnx", "cupy", "scipy"} & set(loaded)
