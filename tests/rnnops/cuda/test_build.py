"""The compile check, and the messages of a machine that lacks something."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

import rnnops
from rnnops import RNN, LSTMCell
from rnnops.cells import SHIPPED
from rnnops.cuda import CUDA, REFERENCE_GPU, availability, build, variants
from rnnops.cuda.arguments import FLOAT32
from rnnops.cuda.equations import Equations
from rnnops.cuda.variants import Exchange, Tiles
from support.declared import random_cell


@pytest.mark.parametrize("arch", [80, 90])
def test_every_kernel_compiles(arch):
    *kernels, summary = CUDA.build(f"sm_{arch}").splitlines()
    assert len(kernels) == len(set(variants.all_variants(clusters=arch == 90))) > 200
    assert summary.endswith("compiled, not run")
    assert all(
        f" {name} " in "".join(kernels) for name in SHIPPED if SHIPPED[name]().traits.declared
    )
    for variant, binary in build.build_all(arch).items():
        assert binary.cubin.startswith(b"\x7fELF")
        # Weights that had left the registers would spill at least this much.
        assert binary.spilled_bytes < 128, variant


def test_every_function_compiles_and_each_declared_cell_gets_a_binary_of_its_own():
    """Between them, the two cells use all of `rnnops.math`."""
    first, second = (
        variants.persistent(
            Equations.of(random_cell(seed), False), True, FLOAT32, Tiles(Exchange.BLOCK, 16)
        )
        for seed in (0, 1)
    )
    assert first._replace(header="") == second._replace(header="")
    assert build.build(first, 80).cubin != build.build(second, 80).cubin


def test_a_changed_header_is_compiled_again_and_its_error_is_shown(monkeypatch):
    build.build(variants.CONVERT, 90)
    sources = build._sources()
    monkeypatch.setattr(build, "_sources", lambda: sources | {"cells.h": b"#error planted"})
    monkeypatch.setattr(build, "_sources_digest", build._sources_digest.__wrapped__)
    with pytest.raises(rnnops.BuildError, match=r"(?s)failed to build convert\.cu.*planted"):
        build.build(variants.CONVERT, 90)


@pytest.mark.parametrize("arch", ["sm_70", "sm_999", "hopper", ""])
def test_an_unknown_arch_is_named(arch):
    with pytest.raises(rnnops.InputError, match=f"arch is '{arch}'; expected one of sm_80"):
        CUDA.build(arch)


def test_a_missing_cupy_gives_the_install_command():
    program = (
        "import sys; sys.modules['cupy'] = None; import rnnops\n"
        "try: rnnops.compile(rnnops.RNN.random(rnnops.GRUCell(), 2, 2), 'cuda')\n"
        "except rnnops.UnavailableError as error: print(error)"
    )
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert 'pip install ".[cuda]"' in said


def test_a_missing_gpu_is_named(monkeypatch):
    def count_devices():
        raise OSError("cudaErrorNoDevice")

    runtime = SimpleNamespace(getDeviceCount=count_devices, CUDARuntimeError=OSError)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    availability.import_cupy.cache_clear()
    for implementation in (CUDA, REFERENCE_GPU):
        assert "no NVIDIA GPU can be used (cudaErrorNoDevice)" in implementation.unavailable()


@pytest.mark.parametrize("precision", ["float64", "int8"])
def test_other_precisions_are_refused(precision):
    with pytest.raises(rnnops.UnsupportedError, match=f"not {precision}"):
        rnnops.compile(RNN.random(LSTMCell(), 2, 2), "cuda", precision)
