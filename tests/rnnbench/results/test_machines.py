import json
from dataclasses import replace

import pytest

from rnnbench import results
from rnnbench.results import Entrant, Role
from rnnbench.results.machines import identity_of, titles
from rnnbench.results.processor import described_by
from rnnbench.results.records import Limit
from support.sample_runs import ZEN_3, run_of, timed

ZEN_5 = replace(
    ZEN_3, family="26", instruction_sets=("avx2", "avx512f"), caches={"L1": 48 << 10, "L2": 1 << 20}
)


def new(processor, **fields):
    return run_of(machine=replace(run_of().machine, processor=processor, **fields))


def old(processor, bits, threads=(1, 2), caches=2, rate=1.0):
    """As release 0.3.0 recorded a run on that processor."""
    limits = [
        Limit(level, count, bits, rate, size * min(count, caches))
        for count in threads
        for level, size in processor.caches.items()
    ]
    return replace(new(None), limits=tuple(limits))


def titles_of(*runs):
    found = titles(map(identity_of, runs))
    return [found[identity_of(run)] for run in runs]


@pytest.mark.parametrize(
    "runs",
    [
        (new(ZEN_3), new(ZEN_3, python="3.13.0")),
        (old(ZEN_3, 256), old(ZEN_3, 256, rate=9.0)),
        (old(ZEN_3, 256, threads=[1]), old(ZEN_3, 256, threads=[2]), new(ZEN_3)),
        (old(ZEN_5, 512, threads=[16], caches=8), new(ZEN_5)),
    ],
)
def test_these_are_one_machine(runs):
    assert len(set(titles_of(*runs))) == 1


@pytest.mark.parametrize(
    "runs",
    [
        (new(ZEN_3), new(ZEN_5), new(replace(ZEN_3, model="17"))),
        (new(ZEN_3), new(replace(ZEN_3, caches={"L1": 32 << 10, "L2": 1 << 20}))),
        (new(ZEN_3), new(replace(ZEN_3, instruction_sets=("avx2", "avx_vnni")))),
        (new(ZEN_3), new(ZEN_3, name="a"), new(ZEN_3, name="b"), new(ZEN_5, name="b")),
        (old(ZEN_3, 256), old(ZEN_3, 512), old(ZEN_5, 512)),
        (old(ZEN_3, 256, threads=[1]), old(ZEN_5, 256, threads=[2])),
        (old(ZEN_5, 512), new(ZEN_3), new(None)),
        (old(ZEN_3, 256), new(None)),
        pytest.param((old(ZEN_3, 256), new(ZEN_3), new(replace(ZEN_3, family="23"))), id="two fit"),
    ],
)
def test_these_are_all_different_machines(runs):
    assert len(set(titles_of(*runs))) == len(runs)


def test_titles_say_what_a_machine_is():
    core = "CPU implementer\t: 0x41\nCPU architecture: 8\nFeatures\t: fp asimd\nCPU part\t: {}\n\n"
    arm = described_by(core.format("0xd05") + core.format("0xd0b"), {})
    gpu = Entrant("cuda", Role.OWN, "cuda", True, details={"gpu": "H100"})
    assert titles_of(
        new(ZEN_5, name="lab"),
        new(arm, cpu="aarch64", architecture="aarch64"),
        old(ZEN_3, 256),
        new(None),
        replace(new(None), entrants=(gpu,)),
    ) == [
        "lab: Some CPU (family 26 model 1), AVX-512, 2 CPUs, x86_64",
        "Arm (part 0xd05+0xd0b), 2 CPUs, aarch64",
        "Some CPU (256-bit vectors), 2 CPUs, x86_64",
        "Some CPU (not identified), 2 CPUs, x86_64",
        "H100, Some CPU, 2 CPUs, x86_64",
    ]


def test_a_new_mitigation_flag_makes_no_new_processor():
    cpuinfo = "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n"
    assert described_by(f"{cpuinfo}flags\t\t: fpu avx2 ibpb\n", ZEN_3.caches) == ZEN_3


def test_pytest_benchmark_is_given_the_times_of_one_machine(tmp_path):
    runs = [
        run_of(timed("native", token, 1), machine=each.machine, limits=each.limits)
        for token, each in (("a", old(ZEN_3, 256)), ("b", old(ZEN_5, 512)))
    ]
    results.save(path := tmp_path / "results.json", runs)
    assert [each["params"]["token"] for each in json.loads(path.read_text())["benchmarks"]] == ["b"]
