"""What a results file records.

These fields are the file's format, which every later release must read. A field may be added,
with an empty default. None may be renamed, removed or given another meaning.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from rnnbench.exit_codes import ExitCode
from rnnbench.results.outcomes import CaseResult


class Role(StrEnum):
    OWN = "own"  # one of the project's implementations
    PEER = "peer"  # a runtime that speed-ups are measured against
    GUEST = "guest"  # anything else, such as a user's kernel


@dataclass(frozen=True)
class Entrant:
    """An implementation that was asked to take part."""

    implementation: str  # as given to --impl
    role: Role
    device: str
    decides: bool = False  # its faults set the exit code; those of the others are findings
    absence: str = ""  # why it could not take part, with the remedy
    built: str = ""
    details: dict[str, str] = field(default_factory=dict)  # compiler, flags, versions, GPU
    activation_error: float = 0.0  # as it declares

    @property
    def is_build(self) -> bool:
        """Whether it is the project's CPU kernel, as the project or a user builds it."""
        is_own = self.role is Role.OWN and not self.implementation.startswith("reference")
        return self.device == "cpu" and (is_own or "binary" in self.details)

    @property
    def version(self) -> str:
        """Of a peer's package."""
        return self.details.get(self.implementation.removesuffix("-cuda"), "")


@dataclass(frozen=True)
class WorkloadRecord:
    token: str
    suite: str
    about: str = ""
    training: bool = False
    operations: float = 0.0  # multiplications and additions in the matrix products of one call
    cell: str = ""  # its name, such as "lstm"
    steps: int = 0  # of one call
    batch: int = 0
    inputs: int = 0
    hidden: int = 0
    layers: int = 0
    directions: int = 0
    full_twin: str = ""  # of a ragged batch: the token of the same batch without lengths
    also_in: tuple[str, ...] = ()  # other suites of the run that hold it too
    only_a_twin: bool = False  # it was timed for its ragged twin's sake, and counts in no suite


@dataclass(frozen=True)
class Percentiles:
    """Of single steps of a stream, in seconds, over all processes."""

    median: float
    p99: float
    steps: int


@dataclass(frozen=True)
class Measurement(CaseResult):
    """The check of one workload, and its times if that was passed."""

    threads: int | None = None  # None on a GPU
    samples: tuple[tuple[float, ...], ...] = ()  # seconds per call, by process and then by turn
    peak_bytes: int | None = None  # of a training step, beyond its weights and inputs
    percentiles: Percentiles | None = None  # of a streaming workload
    limit_seconds: float | None = None  # the least time that the machine's limits allow
    limited_by: str = ""  # "arithmetic", or the level of memory whose bandwidth sets that time
    confined: bool = False  # it took more CPUs than `threads`, so it was bound to that many

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(own and all(0 < each < 1e9 for each in own) for own in self.samples):
            raise ValueError("samples must be positive times, at least one for each process")


@dataclass(frozen=True)
class Processor:
    """As /proc/cpuinfo numbers it. On Arm these are the implementer, architecture and part."""

    vendor: str = ""
    family: str = ""
    model: str = ""
    instruction_sets: tuple[str, ...] = ()
    caches: dict[str, int] = field(default_factory=dict)  # by level, the bytes of one data cache


@dataclass(frozen=True)
class Machine:
    cpu: str
    cpus: int  # that the run could use
    architecture: str
    system: str
    python: str
    processor: Processor | None = None  # releases up to 0.3.0 recorded none
    name: str = ""  # as given to --machine


LEVELS = ("L1", "L2", "L3", "L4", "memory")  # of memory, the fastest first


@dataclass(frozen=True)
class Limit:
    """One measured rate of the machine."""

    name: str  # one of LEVELS, for reading; else a kind of arithmetic, such as a precision
    threads: int
    vector_bits: int
    per_second: float  # operations, or bytes
    capacity: int = 0  # of a cache, in bytes, for all of these threads

    @property
    def is_bandwidth(self) -> bool:
        return self.name in LEVELS


@dataclass(frozen=True)
class Commit:
    id: str
    time: str
    dirty: bool = False
    subject: str = ""


class Verdict(StrEnum):
    FASTER = "faster"
    SAME = "same"
    SLOWER = "slower"
    UNDECIDED = "undecided"
    NEW = "new"  # base did not list the workload, or cannot run it
    NOT_TIMED = "not timed"  # head cannot run it


@dataclass(frozen=True)
class Change:
    """Head's time over base's, less one, with its confidence interval."""

    estimate: float
    low: float
    high: float
    pairs: int  # of processes

    def __str__(self) -> str:
        return f"{self.estimate:+.1%} ({self.low:+.1%} to {self.high:+.1%})"


@dataclass(frozen=True)
class Comparison:
    """Head against base, on one workload."""

    token: str
    precision: str
    verdict: Verdict
    change: Change | None = None
    base_seconds: float | None = None
    head_seconds: float | None = None
    base_peak_bytes: int | None = None
    head_peak_bytes: int | None = None
    message: str = ""  # why there is no change
    accepted: str = ""  # the acceptance that excuses a slowdown


class Loss(StrEnum):
    WRONG = "new wrong result"
    BROKEN = "new crash or hang"
    SUPPORT = "newly unsupported"
    ACCURACY = "loss of accuracy"
    APPROXIMATION = "larger declared error"
    SUITE = "fails base's suite"


@dataclass(frozen=True)
class Regression:
    """A case or workload on which head does worse than base."""

    loss: Loss
    token: str
    precision: str
    message: str
    accepted: str = ""


@dataclass(frozen=True)
class GateRecord:
    implementation: str
    base: str  # the commit
    message: str = ""  # why nothing could be judged
    unchanged: bool = False  # in all that the implementation is made from, so nothing was timed
    suite_changes: tuple[str, ...] = ()  # the files and settings that say what passes
    regressions: tuple[Regression, ...] = ()
    old_failures: tuple[str, ...] = ()  # the tokens that base fails too
    comparisons: tuple[Comparison, ...] = ()
    notes: tuple[str, ...] = ()
    first: bool = False  # base has no such implementation, so nothing was compared
    barely_tested: tuple[str, ...] = ()  # the precisions in which too few cases were judged


@dataclass(frozen=True)
class LayerShare:
    """What one workload stands for in one run of a whole model."""

    token: str
    precision: str  # that the model computes it in
    calls: float
    seconds: float  # of all those calls


@dataclass(frozen=True)
class ModelRecord:
    """A `--model`. The fields after `tokens` are there if ONNX Runtime ran the whole of it."""

    file: str
    tokens: tuple[str, ...]  # of its workloads
    seconds: float | None = None  # of one run
    threads: int | None = None
    inputs: str = ""  # their names and sizes
    guessed: bool = False  # neither the file nor the user gave some size or number among them
    layers: tuple[LayerShare, ...] = ()
    untimed_seconds: float = 0.0  # in recurrent nodes that no workload stands for


@dataclass(frozen=True)
class Run:
    """One command on one machine. Times are comparable only within a run."""

    id: str
    started: str  # ISO 8601, in UTC
    command: str
    machine: Machine
    exit_code: ExitCode
    commit: Commit | None = None
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, int | float] = field(default_factory=dict)  # seed, threads and so on
    entrants: tuple[Entrant, ...] = ()
    workloads: tuple[WorkloadRecord, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    conformance: tuple[CaseResult, ...] = ()
    omissions: dict[str, str] = field(default_factory=dict)  # what else was left out, and why
    gate: GateRecord | None = None
    limits: tuple[Limit, ...] = ()
    partial: bool = False  # it was interrupted, and holds only what it had finished
    models: tuple[ModelRecord, ...] = ()

    def __post_init__(self) -> None:
        names = {each.implementation for each in self.entrants}
        tokens = {each.token for each in self.workloads}
        for each in self.measurements:
            for unknown in ({each.implementation} - names) | ({each.token} - tokens):
                raise ValueError(f"a measurement is of {unknown!r}, which the run does not list")
