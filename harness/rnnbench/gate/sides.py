"""Base and head as scratch directories: making them, building in them and loading from them."""

import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

from rnnbench import settings
from rnnbench.gate.processes import started
from rnnbench.gate.redirection import environment_for, layouts, redirect_link
from rnnbench.gate.startup.sitecustomize import LOG, Layout
from rnnbench.repository import Repository
from rnnbench.results import Entrant
from rnnbench.roster import BUILD_SECONDS, examine_in, role_of
from rnnbench.workers.worker import Contestant, Worker, WorkerError
from rnnops import BuildError, InputError

UNKNOWN_NAME = "it has no such implementation: "  # starts an absence
_BUILD_COMMAND_SECONDS = 3600


@dataclass(frozen=True)
class Side:
    name: str
    tree: Path  # its copy of the whole repository
    project: Path  # what stands there for the working directory
    layout: Layout = field(compare=False)
    former_name: str = field(default="", compare=False)  # base's, for what head has renamed

    @property
    def logs(self) -> Path:
        """Where its processes note the files and libraries that they use."""
        return self.tree.with_suffix(".logs")

    def environment(self, logged: bool = True) -> dict[str, str]:
        logging = {
            LOG: str(self.logs / "files"),
            "LD_DEBUG": "files",
            "LD_DEBUG_OUTPUT": str(self.logs / "libraries"),
        }
        # PyTorch keeps the extensions that it compiles by their names alone.
        own = {"TORCH_EXTENSIONS_DIR": str(self.tree.with_suffix(".extensions"))}
        return environment_for(self.layout) | own | (logging if logged else {})

    def contestant(self, impl: str, logged: bool = True) -> Contestant:
        environment = tuple(self.environment(logged).items())
        return Contestant(
            self.former_name or impl, source_root=self.project, environment=environment
        )

    def files(self) -> list[str]:
        """Every file and link that it has now, from the root."""
        found = []
        for directory, directories, files in os.walk(self.tree):
            directories[:] = [name for name in directories if name != ".git"]
            links = (name for name in directories if Path(directory, name).is_symlink())
            inner = Path(directory).relative_to(self.tree)
            found += [str(inner / name) for name in (*files, *links)]
        return found

    def settings(self) -> dict[str, Any]:
        """This side's own [tool.rnnbench]."""
        try:
            return settings.read(self.project / settings.FILE)
        except InputError as error:
            raise BuildError(str(error).replace(str(self.tree), self.name)) from None

    def setting(self, key: str) -> Any:
        """What that gives the gate, or None."""
        table = self.settings()
        own = table.get("gate")
        value = (table | (own if isinstance(own, dict) else {})).get(key)
        return None if isinstance(value, dict) else value  # a table is another command's

    def values(self, key: str) -> list[str]:
        """One value means the same with or without brackets round it."""
        value = self.setting(key)
        listed = value if isinstance(value, list) else [value]
        return [str(each) for each in listed if each is not None]


@contextmanager
def checked_out(
    repository: Repository, commit: str, without: Collection[Path]
) -> Iterator[tuple[Side, Side]]:
    """Head is a copy too, so a build cannot litter the working tree, nor an edit disturb a run."""
    inner = Path.cwd().relative_to(repository.root)
    with tempfile.TemporaryDirectory(prefix="rnnbench-gate-") as scratch:
        # The names are equally long: a path's length can move a process's memory, and its speed.
        trees = [Path(scratch).resolve() / name for name in ("base", "head")]
        repository.export(commit, trees[0])
        repository.copy_working_tree(trees[1], without)
        base, head = (
            Side(tree.name, tree, tree / inner, layout)
            for tree, layout in zip(trees, layouts(repository.root, *trees), strict=True)
        )
        for side in (base, head):
            side.project.mkdir(parents=True, exist_ok=True)
            side.logs.mkdir()
            for link in filter(Path.is_symlink, map(side.tree.joinpath, side.files())):
                redirect_link(link, side.layout)
        yield base, head


def run_builds(commands: Mapping[Side, str]) -> dict[str, str]:
    """Returns what went wrong, by the side's name. Head's failure ends the other build."""
    faults = {}
    with ExitStack() as stack:
        waits = {
            side: stack.enter_context(
                started(["sh", "-c", command], side.project, side.environment())
            )
            for side, command in commands.items()
            if command
        }
        for side, wait in waits.items():
            try:
                wait(_BUILD_COMMAND_SECONDS)
            except BuildError as error:
                faults[side.name] = f"{side.name} does not build: {commands[side]}: {error}"
            if "head" in faults:
                break
    return faults


def examine_sides(impl: str, sides: Sequence[Side], build: bool = True) -> list[Entrant]:
    """Load and build the implementation on each side, at once. One that cannot has an absence."""
    with ThreadPoolExecutor(len(sides)) as pool, ExitStack() as stack:
        workers = [stack.enter_context(Worker(side.contestant(impl))) for side in sides]
        return list(pool.map(_examine, workers, repeat(build)))


def lacks(side: Side, impl: str) -> bool:
    """Whether the side has no such implementation at all, and not just a broken one."""
    with Worker(side.contestant(impl)) as worker, suppress(WorkerError):
        return bool(worker.call("rnnbench.gate.presence:is_missing", timeout=BUILD_SECONDS))
    return False


def _examine(worker: Worker, build: bool) -> Entrant:
    try:
        return examine_in(worker, build)[0]
    except InputError as error:
        impl = worker.contestant.impl
        return Entrant(impl, role_of(impl), "cpu", absence=f"{UNKNOWN_NAME}{error}")
