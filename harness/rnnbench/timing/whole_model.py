"""Running a whole ONNX model in ONNX Runtime, for its recurrent nodes' sizes and share of the time.

The whole is timed without the profiler, which would add more to many small nodes than to a few
large ones. So the share errs upward, and what the whole could gain is not understated.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from rnnbench.peers.availability import why_missing
from rnnbench.peers.onnxruntime import import_onnxruntime
from rnnbench.problems.model_inputs import Feeds, inputs_of, trial_feeds
from rnnbench.problems.models import ModelOptions
from rnnbench.problems.whole_runs import NodeCalls, WholeRun
from rnnbench.results import Role
from rnnbench.timing.plan import Effort, thread_counts
from rnnbench.workers.process import Session
from rnnbench.workers.worker import Contestant, Worker, WorkerError, WorkerRaised
from rnnops import FormatError, InputError, UnavailableError
from rnnops.errors import import_extra
from rnnops.formats.onnx.others import is_recurrent
from rnnops.formats.reading import printable

_MARK = "rnnbench_node_"  # and its number: names are optional, and the runtime adds to them
_ROUNDS = 5  # of turns with and without the profiler
_TURN_SECONDS, _MOST_RUNS_IN_A_TURN = 0.03, 20
_PATIENCE = 5.0  # seconds, after which no more rounds begin


def run_whole(path: Path, options: ModelOptions, effort: Effort) -> WholeRun | str:
    """Or why it could not be run. That is an error if the user has said how to run it."""
    is_asked = bool(options.dim or options.feed)
    if reason := why_missing("onnxruntime", "onnxruntime"):
        if is_asked:
            raise UnavailableError(f"--dim and --feed are for ONNX Runtime, and {reason}")
        return reason
    with TemporaryDirectory() as scratch, Worker(Contestant("onnxruntime")) as worker:
        arguments = (path, options, effort, Path(scratch))
        try:
            run: WholeRun = worker.call(f"{__name__}:measure", *arguments, timeout=effort.timeout)
        except WorkerError as error:
            reason = error.explanation if isinstance(error, WorkerRaised) else str(error)
            if is_asked:
                raise InputError(f"{path}: {reason}") from None
            return printable(reason)
    return run


def measure(
    _: Session, path: Path, options: ModelOptions, effort: Effort, scratch: Path
) -> WholeRun:
    """Runs in the worker."""
    model = _with_marked_nodes(path)
    trials = trial_feeds(inputs_of(model.graph), options.dim, options.feed, effort.seed)
    stored = model.SerializeToString()
    feeds = _first_that_runs(_open(stored, path, 1), trials)
    counts = [each or 1 for each in thread_counts(Role.PEER, "cpu", effort.threads)]
    threads = min(counts, key=lambda each: median(_turn(_open(stored, path, each), feeds)))
    plain, profiled = _open(stored, path, threads), _open(stored, path, threads, scratch)
    times, until = [], perf_counter() + _PATIENCE
    for _round in range(_ROUNDS):
        times += _turn(plain, feeds)
        _turn(profiled, feeds)
        if perf_counter() > until:
            break
    events = json.loads(Path(profiled.end_profiling()).read_bytes(), strict=False)
    return WholeRun(median(times), threads, feeds.about, feeds.guessed, node_calls(events))


def node_calls(events: Sequence[dict[str, Any]]) -> tuple[NodeCalls, ...]:
    """From the profiler's events. It stops at a million, so a last run may be cut short."""
    ends = [place for place, each in enumerate(events) if each["name"] == "model_run"]
    if not ends:
        raise FormatError("one run has more nodes than ONNX Runtime's profiler records")
    taken: dict[tuple[int, int, int], list[float]] = defaultdict(list)
    for event in events[: ends[-1]]:
        if found := re.search(rf"{_MARK}([0-9]+).*_kernel_time$", event["name"]):
            ((steps, batch, _),) = event["args"]["input_type_shape"][0].values()
            taken[int(found[1]), steps, batch].append(event["dur"] / 1e6)
    nodes = [
        NodeCalls(*key, calls := len(times) / len(ends), calls * median(times))
        for key, times in taken.items()
    ]
    return tuple(sorted(nodes, key=lambda each: -each.seconds))


def _with_marked_nodes(path: Path) -> Any:
    """With functions written out, the nodes stand in the order in which the reader met them."""
    model = import_extra("onnx", "onnxruntime").load_model_from_string(path.read_bytes())
    if model.functions:
        model = import_extra("onnx.inliner", "onnxruntime").inline_local_functions(model)
    if model.functions:
        raise FormatError("its functions cannot be written out, so its nodes cannot be told apart")
    for number, node in enumerate(filter(is_recurrent, _nodes_of(model.graph))):
        node.name = f"{_MARK}{number}"
    return model


def _nodes_of(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for each in node.attribute:
            for inner in (each.g,) if each.HasField("g") else each.graphs:
                yield from _nodes_of(inner)


def _open(model: bytes, path: Path, threads: int, profile_in: Path | None = None) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    settings = {
        "model_external_initializers_file_folder_path": str(path.absolute().parent),
        "intra_op.spin_duration_us": "1000",  # or one session's threads would slow the other's
    }
    for name, value in settings.items():
        options.add_session_config_entry(f"session.{name}", value)
    if profile_in:
        options.enable_profiling, options.profile_file_prefix = True, str(profile_in / "profile")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # the runtime's errors have no base of their own
        raise FormatError(f"ONNX Runtime does not load it: {_gist(error)}") from None


def _first_that_runs(session: Any, trials: Iterator[Feeds]) -> Feeds:
    failures = []
    for feeds in trials:
        try:
            session.run(None, feeds.arrays)
        except Exception as error:
            advice = ". Give its sizes with --dim, or its inputs with --feed" * feeds.guessed
            failures.append(f"ONNX Runtime fails on {feeds.about}: {_gist(error)}{advice}")
        else:
            return feeds
    raise FormatError(failures[0])


def _turn(session: Any, feeds: Feeds) -> list[float]:
    """The first run refills the caches, and counts only if it is too long for that to matter."""
    times: list[float] = []
    while len(times) <= _MOST_RUNS_IN_A_TURN and sum(times) < _TURN_SECONDS:
        start = perf_counter()
        session.run(None, feeds.arrays)
        times.append(perf_counter() - start)
    return times[1:] or times


def _gist(error: Exception) -> str:
    text = " ".join(str(error).rpartition("Status Message: ")[2].split())
    return re.sub(rf"{_MARK}[0-9]+", "a recurrent node", text)[-300:].rstrip(".")
