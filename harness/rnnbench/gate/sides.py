"""Base and head as scratch directories: making them, building in them, and proving them apart."""

import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import rnnbench
from rnnbench import settings
from rnnbench.gate.processes import started
from rnnbench.repository import Repository
from rnnbench.results import Entrant
from rnnbench.roster import BUILD_SECONDS, examine_in
from rnnbench.worker import Contestant, Worker
from rnnbench.worker_process import Session
from rnnops import BuildError, InputError

_BUILD_COMMAND_SECONDS = 3600


@dataclass(frozen=True)
class Side:
    name: str
    tree: Path  # its copy of the whole repository
    project: Path  # what stands there for the working directory

    def contestant(self, impl: str) -> Contestant:
        return Contestant(impl, source_root=self.project)

    def setting(self, key: str) -> Any:
        """What this side's own pyproject.toml gives the gate, or None."""
        try:
            table = settings.read(self.project / settings.FILE)
        except InputError as error:
            raise BuildError(f"{self.name}'s settings cannot be used: {error}") from None
        own = table.get("gate")
        value = (table | (own if isinstance(own, dict) else {})).get(key)
        return None if isinstance(value, dict) else value  # a table is another command's


@contextmanager
def checked_out(
    repository: Repository, commit: str, without: Collection[Path]
) -> Iterator[tuple[Side, Side]]:
    """Head is a copy too, so a build cannot litter the working tree, nor an edit disturb a run."""
    inner = Path.cwd().relative_to(repository.root)
    with tempfile.TemporaryDirectory(prefix="rnnbench-gate-") as scratch:
        # The names are equally long: a path's length can move a process's memory, and its speed.
        trees = (Path(scratch).resolve() / name for name in ("base", "head"))
        base, head = (Side(tree.name, tree, tree / inner) for tree in trees)
        repository.export(commit, base.tree)
        repository.copy_working_tree(head.tree, without)
        for side in (base, head):
            side.project.mkdir(parents=True, exist_ok=True)
        yield base, head


def run_builds(commands: dict[Side, str]) -> None:
    with ExitStack() as stack:
        waits = {
            side: stack.enter_context(started(["sh", "-c", command], side.project))
            for side, command in commands.items()
            if command
        }
        for side, wait in waits.items():
            try:
                wait(_BUILD_COMMAND_SECONDS)
            except BuildError as error:
                raise BuildError(f"{side.name} does not build: {commands[side]}: {error}") from None


def examine_sides(impl: str, sides: Sequence[Side], build: bool = True) -> list[Entrant]:
    """Load and build the implementation on each side, at once. BuildError if one cannot."""
    with ThreadPoolExecutor(len(sides)) as pool, ExitStack() as stack:
        workers = [stack.enter_context(Worker(side.contestant(impl))) for side in sides]
        return list(pool.map(_examine, sides, workers, repeat(build)))


def loaded_files(_: Session) -> list[str]:
    """Runs in the worker."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    return [file for file in files if isinstance(file, str)]


def _examine(side: Side, worker: Worker, build: bool) -> Entrant:
    try:
        entrant, _ = examine_in(worker, build)
    except InputError as error:
        if side.name == "head":
            raise
        raise BuildError(f"base does not have this implementation: {error}") from None
    if entrant.absence:
        raise BuildError(f"{side.name} does not build or load: {entrant.absence}")
    files = worker.call(f"{__name__}:loaded_files", timeout=BUILD_SECONDS)
    _require_own_files(side, entrant.implementation, [Path(file) for file in files])
    return entrant


def _require_own_files(side: Side, impl: str, files: Sequence[Path]) -> None:
    """An installed copy must not stand in for a side, or the gate would compare it with itself."""
    here, harness = Path.cwd(), Path(rnnbench.__file__).parent
    environments = (harness, Path(sys.prefix), Path(sys.base_prefix))
    elsewhere = [path for path in environments if not here.is_relative_to(path)]
    for file in files:
        if file.is_relative_to(here) and not any(map(file.is_relative_to, [side.tree, *elsewhere])):
            name = file.relative_to(here)
            raise BuildError(
                f"{side.name} took {name} from the working tree, not from its own copy"
            )
    if not any(file.is_relative_to(side.tree) for file in files):
        raise BuildError(
            f"{side.name} does not hold {impl}: it was loaded from outside the repository. "
            "Its module must be in the working directory or in src/, once built"
        )
