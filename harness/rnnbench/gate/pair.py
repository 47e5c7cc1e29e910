"""The two sides in the course of a run: built once, watched, and asked what they hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rnnbench.gate import definitions, sameness, scope, usage, verdict
from rnnbench.gate.presence import module_and_object
from rnnbench.gate.sides import UNKNOWN_NAME, Side, examine_sides, lacks, run_builds
from rnnbench.gate.terms import Terms
from rnnbench.gate.usage import Usage
from rnnbench.repository import Repository
from rnnbench.results import Entrant
from rnnops import BuildError, InputError

_PROTOCOL = (b"unsupported", b"prepare")


class Pair:
    def __init__(self, repository: Repository, base: Side, head: Side, terms: Terms) -> None:
        self.base, self.head, self._terms = base, head, terms
        self.changed = scope.changed_files(base, head)
        self._base_files = {*base.files()}
        self._rewritten = {  # as they were before any build
            name: (base.tree / name).read_bytes()
            for name in self.changed
            if name.endswith(".py") and (base.tree / name).is_file()
        }
        self._gone = {name for name in self._rewritten if not (head.tree / name).exists()}
        names = (*self.changed, *repository.ignored_files())
        paths = (repository.root / name for name in names if "__pycache__" not in name)
        self._suspects = [path for path in paths if head.layout.name_of(str(path))]
        self._builds = {base: Usage(), head: Usage()}
        self._runs = {base: Usage(), head: Usage()}
        self._built: dict[Side, str] = {}  # with what went wrong
        self._building = (0.0, 0.0)
        self.cell_differences = definitions.Differences()  # known once both sides are loaded
        self._succeeded: set[str] = set()  # base's implementations that head has renamed

        # A change of the command is a change of the kernel, so each side is built by its own.
        build = terms.asked.build
        self._has_own_build = "build" not in terms.asked.on_command_line and _has_gate(base)
        own = "".join(base.values("build")) if self._has_own_build else build
        self._commands = {head: build, base: own}

    @contextmanager
    def watched(self) -> Iterator[None]:
        with usage.watching(self._runs, self._suspects):
            yield
        usage.require_built_apart(list(self._runs.values()), *self._building)
        usage.require_no_installed_copy(self._runs, self.changed)

    def has_only_unread_prose(self, impl: str) -> bool:
        """Head is built and loaded all the same, or a misspelt name would pass."""
        if not sameness.is_prose(self.changed):
            return False
        self._build(self.head)
        with self.watched():
            (entrant,) = examine_sides(impl, [self.head], build=False)
            definitions.require_in_head(self._terms.governing.own_cells, self.head)
        self._require_loaded(self.head, entrant)
        used = Usage(self._builds[self.head].own | self._runs[self.head].own)
        return sameness.is_unread(self.changed, self._terms.governing.sources, self.head, used)

    def runs_the_same(self) -> bool:
        same_command = len({*self._commands.values()}) == 1
        sources = self._terms.governing.sources
        return sameness.runs_the_same(
            self.changed, sources, self._builds, self._runs, same_command, self._building[0]
        )

    def require_compiled_apart(self) -> None:
        """To be asked once both sides have run the same workloads."""
        usage.require_compiled_apart(self._runs, self.changed, self._building[0])

    def is_succeeded(self, impl: str) -> bool:
        """Whether this name of base's is gone from head, and was judged under its new one."""
        return impl in self._succeeded and lacks(self.head, impl)

    def load(self, impl: str) -> tuple[Side | None, list[Entrant]]:
        """Base, or None if it lacks the implementation or cell; and the entrants, head's first."""
        self._build(self.head, self.base)
        base, request = self.base, self._terms.governing
        with self.watched():
            definitions.require_in_head(request.own_cells, self.head)
            after, before = examine_sides(impl, [self.head, base])
            if after.absence and impl not in self._terms.asked.impls:
                raise BuildError(
                    f"base's settings name {impl}, which head cannot load: {after.absence}\n"
                    + verdict.advice("impl")
                )
            is_missing = bool(before.absence and not after.absence and lacks(base, impl))
            may_succeed = is_missing or not self._terms.acceptance_of_impl
            if may_succeed and (former := self._former_name(impl)):
                base, is_missing = replace(base, former_name=former), False
                (before,) = examine_sides(impl, [base])
                self._succeeded.add(former)
        self._require_loaded(self.head, after)
        if before.absence and self._commands[self.head] and not self._commands[self.base]:
            # Base had its command on the command line, or has none for a kernel that is new.
            self._commands[self.base], self._has_own_build = self._commands[self.head], False
            del self._built[self.base]
            return self.load(impl)
        if is_missing and self._is_first(impl):
            return None, [after]
        # A command that found nothing of base's to work on is only too new for it.
        fault = self._built[self.base]
        if fault and (before.absence or self._has_own_build or self._base_had_input()):
            raise BuildError(fault)
        with self.watched():
            self.cell_differences = definitions.differences(request.own_cells, base)
        if not request.usual_cases and len(self.cell_differences.new) == len(request.cells):
            return None, [after]
        self._require_loaded(base, before)
        return base, [after, before]

    def _build(self, *sides: Side) -> None:
        if waiting := [side for side in sides if side not in self._built]:
            start = self._building[0] or _file_clock(self.head)
            with usage.watching({side: self._builds[side] for side in waiting}, self._suspects):
                faults = run_builds({side: self._commands[side] for side in waiting})
            self._building = (start, _file_clock(self.head))
            self._built |= {side: faults.get(side.name, "") for side in waiting}
        if self._built[self.head]:
            raise BuildError(self._built[self.head])

    def _require_loaded(self, side: Side, entrant: Entrant) -> None:
        if side == self.head and entrant.absence.startswith(UNKNOWN_NAME):
            raise InputError(entrant.absence.removeprefix(UNKNOWN_NAME))
        if entrant.absence:
            raise BuildError(f"{side.name} does not build or load: {entrant.absence}")
        usage.require_own_code(side, self._runs[side], entrant.implementation)

    def _former_name(self, impl: str) -> str | None:
        """The name that this one takes the place of, in the settings."""
        before, asked = scope.impls_of(self.base), self._terms.asked.impls
        dropped = [each for each in before if each not in (*asked, *scope.impls_of(self.head))]
        added = [each for each in asked if each not in before]
        return dict(zip(added, dropped, strict=False)).get(impl)

    def _is_first(self, impl: str) -> bool:
        """Base lacks it. That is no excuse if base is broken, or has it under another name."""
        if self._terms.acceptance_of_impl:
            return True
        module, name = module_and_object(impl)
        if impl in scope.impls_of(self.base):
            return False
        if self._built[self.base]:
            stem = module.replace(".", "/")
            files = [f"{top}{stem}{end}" for top in ("", "*/") for end in (".py", "/__init__.py")]
            is_new_source = scope.matching({*self.changed} - self._base_files, files)
            if self._has_own_build or (self._base_had_input() and not is_new_source):
                return False
        if scope.impls_of(self.base):  # those are all accounted for
            return True
        for file, text in self._rewritten.items():
            moved = file in self._gone and name and name.encode() in text
            if moved or all(word in text for word in _PROTOCOL):
                raise BuildError(
                    f"base has no {impl}, but may have it under another name in {file}, so it "
                    "cannot pass as new. Name the old one in base's settings first, and the two "
                    f"are compared.\n{verdict.advice('impl')}"
                )
        return True

    def _base_had_input(self) -> bool:
        """Whether base's build used any file that was there before it."""
        return bool(self._builds[self.base].own & self._base_files)


def _has_gate(side: Side) -> bool:
    try:
        return "gate" in side.settings() or side.setting("build") is not None
    except BuildError:  # they are past use, and that has been accepted
        return False


def _file_clock(side: Side) -> float:
    """The time as files are stamped with it, which lags behind time.time()."""
    side.logs.touch()
    return side.logs.stat().st_ctime
