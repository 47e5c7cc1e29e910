"""Made-up runs, for testing what is computed from results without a clock or a process."""

import itertools
import random
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from rnnbench.exit_codes import ExitCode
from rnnbench.problems.tokens import read_token
from rnnbench.results import Entrant, Measurement, Role, Run, WorkloadRecord
from rnnbench.results.outcomes import CaseResult, Outcome
from rnnbench.results.records import (
    Change,
    Commit,
    Comparison,
    GateRecord,
    Limit,
    Loss,
    Machine,
    Percentiles,
    Processor,
    Regression,
    Verdict,
)

ZEN_3 = Processor("AuthenticAMD", "25", "1", ("avx2",), {"L1": 32 << 10, "L2": 512 << 10})
ENTRANTS = (
    Entrant("native", Role.OWN, "cpu", decides=True, details={"compiler": "c++ 12"}),
    Entrant("onnxruntime", Role.PEER, "cpu"),
    Entrant("torch", Role.PEER, "cpu"),
    Entrant("cuda", Role.OWN, "cuda", decides=True),
    Entrant("torch-cuda", Role.PEER, "cuda"),
)


def timed(name, token, seconds, threads=2, precision="float32", **fields):
    seconds = float(seconds)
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
        machine=Machine("Some CPU", 2, "x86_64", "Linux", "3.11.7", ZEN_3),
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


# One cause with two triggers, in cases that have six other features between them.
CRASHES = tuple(
    CaseResult(
        "native",
        "float32",
        token,
        read_token(token).features,
        Outcome.CRASHED,
        message="it aborted",
        shrunk=shrunk,
    )
    for token, shrunk in {
        "lstm-t3n0i3h4-state": "lstm-t2n0i2h2",
        "gru-t0n2i3h4-state": "gru-t0n1i2h2",
        "gru-t3n0i3h4-before-state": "",
        "lstm-t3n0i3h4-l2-bi": "",
    }.items()
)


def gate_run():
    token, failure = "lstm-t9-n1-i8-h8", CRASHES[0]
    slower = Comparison(token, "float32", Verdict.SLOWER, Change(0.2, 0.1, 0.3, 9), 1e-3, 1.2e-3)
    gate = GateRecord(
        "native",
        "c" * 40,
        regressions=(Regression(Loss.WRONG, failure.token, "float32", failure.message),),
        old_failures=(CRASHES[1].token,),
        comparisons=(slower, replace(slower, precision="int8", verdict=Verdict.UNDECIDED)),
    )
    return run_of(
        timed("native", token, 1.2e-3),
        timed("native@base", token, 1e-3),
        entrants=(ENTRANTS[0], Entrant("native@base", Role.OWN, "cpu")),
        command="gate",
        exit_code=ExitCode.WRONG,
        conformance=CRASHES,
        gate=gate,
    )


def long_history(count):
    """The peer is upgraded every 32 commits."""
    runs = []
    for number in range(count):
        peer = replace(ENTRANTS[2], details={"torch": f"2.{number // 32}"})
        times = timed("native", "a", 1 + number % 7 / 50), timed("torch", "a", 3 - number // 32 / 9)
        runs.append(at_commit(run_of(*times, entrants=(ENTRANTS[0], peer)), number))
    return runs


_SUITES = {"latency": 9, "batched": 8, "sweep": 30, "streaming": 3, "training": 4}
_PACES = {"native": 1, "clang": 1.04, "avx2": 1.5, "onnxruntime": 1.7, "openvino": 2, "torch": 3}
_PRECISIONS = {  # the pace, the error and who has it
    "float32": (1.0, 2e-7, _PACES),
    "bfloat16": (0.6, 3e-3, ("native", "openvino")),
    "int8": (0.35, 1e-2, ("native", "onnxruntime")),
}


def at_commit(run, number, **fields):
    """The run as that of the commit `number` hours into a history."""
    time = (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(hours=number)).isoformat()
    commit = Commit(f"{number:04x}" * 10, time, subject=f"Change number {number}")
    return replace(run, **{"id": uuid.uuid4().hex, "started": time, "commit": commit} | fields)


def rich_run(seed=0, gain=1.0):
    """Every kind of timing: variants, precisions, thread counts, streams, limits and a sweep.

    `gain` speeds up the project's own kernels, and `seed` changes only the noise.
    """
    sizes, noise = random.Random(0), random.Random(seed)
    workloads = [_workload(suite, sizes) for suite, count in _SUITES.items() for _ in range(count)]
    measurements = []
    for workload, threads in itertools.product(workloads, (1, 2)):
        least = workload.operations / 280e9 / threads
        for precision, (pace, error, names) in _PRECISIONS.items():
            for name in names if precision == "float32" or workload.suite == "batched" else ():
                own = name in ("native", "clang", "avx2")
                luck = 1 / gain if own else sizes.lognormvariate(0, 0.35)
                seconds = (least * threads**0.3 * 1.2 + 2e-6) * pace * _PACES[name] * luck
                facts = {
                    "samples": [[seconds * noise.lognormvariate(0, 0.03)] for _ in range(5)],
                    "error": error * sizes.uniform(0.3, 1),
                    "margin": sizes.uniform(0.01, 0.2),
                    "limit_seconds": least * pace,
                    "limited_by": "arithmetic",
                }
                if workload.suite == "streaming":
                    facts["percentiles"] = Percentiles(seconds, 1.8 * seconds, 5000)
                measurements.append(timed(name, workload.token, 0, threads, precision, **facts))
    builds = [Entrant(name, Role.OWN, "cpu", built=f"by {name}") for name in ("clang", "avx2")]
    rates = {"float32": 280e9, "L2": 220e9, "memory": 47e9}
    return run_of(
        *measurements,
        entrants=(*ENTRANTS[:3], Entrant("openvino", Role.PEER, "cpu"), *builds),
        workloads=tuple(workloads),
        conformance=full_run().conformance[:3],
        limits=tuple(Limit(name, n, 512, n * rate) for name, rate in rates.items() for n in (1, 2)),
    )


def _workload(suite, sizes):
    hidden, batch = round(2 ** sizes.uniform(3, 10)), round(2 ** sizes.uniform(0, 6))
    steps, training = 1 if suite == "streaming" else sizes.randint(2, 200), suite == "training"
    token = f"lstm-t{steps}-n{batch}-i{hidden}-h{hidden}" + "-train" * training
    operations = 16 * hidden**2 * steps * batch
    return WorkloadRecord(
        token, suite, "", training, operations, "lstm", steps, batch, hidden, hidden
    )


def remnant(run, seed):
    """The run with implementations, times and figures missing at random, or failed."""
    chance = random.Random(seed)
    gone = {each.implementation for each in run.entrants if chance.random() < 0.4}
    share, failing = chance.choice([0.01, 0.05, 0.5]), chance.choice([0, 0.3, 0.9])
    blanks = {"margin": None, "error": 0.0, "limit_seconds": None, "percentiles": None}
    left = []
    for each in run.measurements:
        if each.implementation not in gone and chance.random() < share:
            changes = {name: blank for name, blank in blanks.items() if chance.random() < failing}
            changes["samples"] = each.samples[: chance.randint(1, 5)]
            if chance.random() < failing:
                changes |= {"samples": (), "outcome": chance.choice(list(Outcome)[1:])}
            left.append(replace(each, **changes))
    return replace(run, measurements=tuple(left))


def renamed(run, text):
    """The run with this text in every place where a user's own can stand."""
    name, token = f"{text}:KERNEL", f"{text}.onnx:{text}:t1-n1"
    workloads = tuple(WorkloadRecord(each, text, text) for each in (token, f"{token}0"))
    failure = replace(
        case(name, text, Outcome.WRONG, message=text, diagnosis=text), features=(text,)
    )
    return replace(
        run,
        machine=replace(run.machine, cpu=text),
        commit=replace(run.commit, subject=text),
        entrants=(*run.entrants, Entrant(name, Role.GUEST, "cpu", True, details={text: text})),
        workloads=(*run.workloads, *workloads),
        measurements=(
            *run.measurements,
            timed(name, token, 1e-3),
            timed("torch", token, 2e-3),
            untimed(name, f"{token}0", Outcome.RAISED, text),
        ),
        conformance=(*run.conformance, failure),
        omissions={text: text},
    )
