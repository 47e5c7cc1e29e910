"""The compile check, and the messages of a machine that lacks something."""

import random
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

import rnnops
from rnnops import RNN, LSTMCell
from rnnops.cuda import CUDA, REFERENCE_GPU, availability, build, variants
from rnnops.cuda.arguments import FLOAT32, FORMATS
from rnnops.cuda.availability import Version
from rnnops.cuda.equations import Equations
from rnnops.cuda.variants import Exchange, Tiles
from support.declared import random_cell

LSTM = RNN.random(LSTMCell(), 2, 2)
# CI runs this file with each CUDA, and they share out the architectures.
ARCHS = ["sm_75", "sm_120"] if build.nvrtc_version().major == 12 else ["sm_80", "sm_90"]


def traits_of(variant):
    """What some compiled kernel must show: each cell's passes, and each kind of tile."""
    macros = dict(variant.macros)
    tiles = variant.source, *map(macros.get, ("EXCHANGE", "CHUNKS", "STREAMED"))
    cell = variant.cell, *map(macros.get, ("FORM", "HEADS", "PASS"))
    number = macros.get("NUMBER")
    return {cell, number, (tiles, number == "Float32"), (tiles, macros.get("PASS"))}


def covering_set(arch):
    """Another for each architecture, with the kernels that are nearest to spilling."""
    everything = list(variants.all_variants(arch))
    random.Random(arch).shuffle(everything)
    tightest = {"Backward", "Lstm<true>", "streamed"}
    chosen = [each for each in everything if tightest <= set(str(each).split())]
    while missing := set().union(*map(traits_of, everything)).difference(*map(traits_of, chosen)):
        chosen.append(max(everything, key=lambda each: len(traits_of(each) & missing)))
    return chosen


@pytest.mark.parametrize("arch", ARCHS)
def test_the_kernels_compile_without_spills(arch, monkeypatch):
    """`rnnbench build cuda --arch` compiles them all, which takes minutes."""
    monkeypatch.setattr(build, "all_variants", covering_set)
    *kernels, summary = CUDA.build(arch).splitlines()
    assert [each for each in kernels if " 0 bytes spilled" not in each] == []
    assert summary.endswith(" 0 of them with spills: compiled, not run")
    assert len(kernels) > 25
    assert any("BFloat16" in each for each in kernels) == (arch != "sm_75")
    assert any("cluster" in each for each in kernels) == (arch in ("sm_90", "sm_120"))


def test_a_spill_is_reported():
    """No thread of so large a block has room for this tile."""
    lstm = Equations.of(LSTMCell(), True)
    variant = variants.persistent(lstm, False, FLOAT32, Tiles(Exchange.BLOCK, 16))
    macros = dict(variant.macros) | {"MAX_THREADS": "1024"}
    binary = build.build(variant._replace(macros=tuple(macros.items())), 75)
    assert binary.cubin.startswith(b"\x7fELF")
    assert binary.spilled_bytes > 0


def test_every_function_compiles_and_each_declared_cell_gets_a_binary_of_its_own():
    """Between them, the two cells use all of `rnnops.math`."""
    cells = [Equations.of(random_cell(seed), False) for seed in (0, 1)]
    tiles = variants.tile_choices(cells[1])[0]  # those of the larger cell
    first, second = (variants.persistent(each, True, FORMATS["float16"], tiles) for each in cells)
    assert first._replace(header="") == second._replace(header="")
    first, second = build.build(first, 75), build.build(second, 75)
    assert first.cubin != second.cubin
    assert first.spilled_bytes == second.spilled_bytes == 0


def test_a_changed_header_is_compiled_again_and_its_error_is_shown(monkeypatch):
    build.build(variants.CONVERT, 90)
    sources = build._sources()
    monkeypatch.setattr(build, "_sources", lambda: sources | {"cells.h": b"#error planted"})
    monkeypatch.setattr(build, "_sources_digest", build._sources_digest.__wrapped__)
    with pytest.raises(rnnops.BuildError, match=r"(?s)failed to build convert\.cu.*planted"):
        build.build(variants.CONVERT, 90)


@pytest.mark.parametrize("arch", ["sm_70", "sm_999", "hopper", ""])
def test_an_unknown_arch_is_named(arch):
    with pytest.raises(rnnops.InputError, match=f"arch is '{arch}'; expected one of sm_75"):
        CUDA.build(arch)


def test_a_missing_cupy_gives_the_install_command():
    program = (
        "import sys; sys.modules['cupy'] = None; import rnnops\n"
        "try: rnnops.compile(rnnops.RNN.random(rnnops.GRUCell(), 2, 2), 'cuda')\n"
        "except rnnops.UnavailableError as error: print(error)"
    )
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert 'pip install ".[cuda]"' in said


@pytest.fixture
def machine(monkeypatch):
    """Makes CuPy describe a GPU and a driver, and NVRTC give another version than its own."""

    def pretend(arch=90, driver=13000, nvrtc=(13, 0), fault=None):
        def count_devices():
            if fault:
                raise OSError(fault)

        runtime = SimpleNamespace(
            getDeviceCount=count_devices,
            getDevice=lambda: 0,
            driverGetVersion=lambda: driver,
            CUDARuntimeError=OSError,
        )
        device = SimpleNamespace(compute_capability=str(arch))
        cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=runtime, Device=lambda _: device))
        for name in ("cupy", "cupy.cublas"):
            monkeypatch.setitem(sys.modules, name, cupy)
        monkeypatch.setattr(build, "nvrtc_version", lambda: Version(*nvrtc))

    def forget():
        availability.import_cupy.cache_clear()
        availability._arch_at.cache_clear()

    forget()
    yield pretend
    forget()


@pytest.mark.parametrize("fault", ["cudaErrorNoDevice", "cudaErrorInsufficientDriver"])
def test_a_missing_gpu_or_driver_is_named(machine, fault):
    machine(driver=0, fault=fault)
    for implementation in (CUDA, REFERENCE_GPU):
        assert f"no NVIDIA GPU can be used ({fault})" in implementation.unavailable()


@pytest.mark.parametrize(
    ("facts", "said"),
    [
        ({"arch": 70}, "this GPU is sm_70; the kernels need sm_75 or later"),
        ({"arch": 990}, "NVRTC 13.0 cannot build for sm_990"),
        ({"driver": 12040}, r'up to 12.4, which is too old for NVRTC 13.0. .*"\.\[cuda12\]"'),
        ({"driver": 11080, "nvrtc": (12, 8)}, "too old for NVRTC 12.8. Update the driver$"),
        (
            {"driver": 12040, "fault": "cudaErrorInsufficientDriver"},
            "up to 12.4, which is too old for this build of CuPy",
        ),
    ],
)
def test_a_gpu_or_driver_that_will_not_do_is_named(machine, facts, said):
    machine(**facts)
    assert re.search(said, CUDA.unavailable())


@pytest.mark.parametrize(("arch", "lacking"), [(75, {"bfloat16"}), (80, set())])
def test_a_gpu_with_cuda_12_lacks_only_the_precision_that_it_has_not(machine, arch, lacking):
    machine(arch, driver=12020, nvrtc=(12, 8))
    assert CUDA.unavailable() is None
    assert {each for each in FORMATS if CUDA.unsupported(LSTM, each)} == lacking
    for precision in lacking:
        with pytest.raises(rnnops.UnsupportedError, match="is sm_75; bfloat16 needs sm_80"):
            rnnops.compile(LSTM, "cuda", precision)


@pytest.mark.parametrize("precision", ["float64", "int16", "int8"])
def test_other_precisions_are_refused(precision):
    with pytest.raises(rnnops.UnsupportedError, match=f"not {precision}"):
        rnnops.compile(LSTM, "cuda", precision)
