"""Made-up runs, for testing what is computed from results without a clock or a process."""

from dataclasses import replace

from rnnbench.conformance.outcomes import CaseResult, Outcome
from rnnbench.exit_codes import ExitCode
from rnnbench.results import Entrant, Measurement, Role, Run, WorkloadRecord
from rnnbench.results.records import Commit, Machine

ENTRANTS = (
    Entrant("native", Role.OWN, "cpu", decides=True, details={"compiler": "c++ 12"}),
    Entrant("onnxruntime", Role.PEER, "cpu"),
    Entrant("torch", Role.PEER, "cpu"),
    Entrant("cuda", Role.OWN, "cuda", decides=True),
    Entrant("torch-cuda", Role.PEER, "cuda"),
)


def timed(name, token, seconds, threads=2, precision="float32", **fields):
    samples = ((seconds, 9 * seconds, seconds), (seconds, seconds, seconds))
    facts = {"margin": 0.05, "error": 2e-7, "threads": threads, "samples": samples} | fields
    return Measurement(name, precision, token, (), Outcome.PASSED, **facts)


def untimed(name, token, outcome, message="", threads=2):
    return Measurement(name, "float32", token, (), outcome, message=message, threads=threads)


def case(name, token, outcome, **fields):
    return CaseResult(name, "float32", token, ("lstm",), outcome, **fields)


def run_of(*measurements, entrants=ENTRANTS, **fields):
    tokens = dict.fromkeys(each.token for each in measurements)
    run = Run(
        id="a" * 32,
        started="2027-01-01T00:00:00+00:00",
        command="run",
        machine=Machine("Some CPU", 2, "x86_64", "Linux", "3.11.7"),
        exit_code=ExitCode.OK,
        commit=Commit("b" * 40, "2027-01-01T00:00:00+00:00"),
        versions={"rnnbench": "0.1.0"},
        settings={"threads": 2, "seed": 0, "seconds": 0.3},
        entrants=entrants,
        workloads=tuple(
            WorkloadRecord(
                token, "training" if "train" in token else "latency", "", "train" in token
            )
            for token in tokens
        ),
        measurements=measurements,
    )
    return replace(run, **fields)


def full_run():
    """Every field of the format has a value somewhere."""
    absent = Entrant("clang", Role.OWN, "cpu", absence="no clang++; install clang")
    guest = Entrant("mine:KERNEL", Role.GUEST, "cpu", built="built mine")
    return run_of(
        timed("native", "win", 1e-3, judged=1.0),
        timed("onnxruntime", "win", 4e-3),
        timed("native", "loss", 2e-3),
        timed("onnxruntime", "loss", 1e-3),
        timed("native", "train", 1e-2, peak_bytes=9_000_000),
        timed("torch", "train", 3e-2, peak_bytes=15_000_000),
        untimed("onnxruntime", "train", Outcome.UNSUPPORTED, "no backward pass"),
        timed("cuda", "win", 1e-5, None, "bfloat16"),
        entrants=(*ENTRANTS, absent, guest),
        conformance=(
            case("native", "lstm-t1n1i2h2", Outcome.PASSED, margin=0.1, error=1e-7, seconds=0.01),
            case(
                "onnxruntime",
                "lstm-t4n3i5h7-peep",
                Outcome.WRONG,
                message="y differs",
                diagnosis="the peepholes have no effect",
                shrunk="lstm-t2n1i2h2-peep",
            ),
            case("torch", "lstm-t4n3i5h7-peep", Outcome.UNSUPPORTED, message="no peepholes"),
            case("torch", "lstm-t1n1i2h2", Outcome.PASSED, known="wrong lstm", stale=True),
        ),
        omissions={"batched": "there was no time"},
    )
