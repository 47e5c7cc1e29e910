"""Whether head runs just what base runs, so that no timing could be against it."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from rnnbench import settings
from rnnbench.gate import scope
from rnnbench.gate.sides import Side
from rnnbench.gate.usage import Usage, made_outside
from rnnops import cache

_PROSE = (".md", ".rst")
_COMPILED = (".h", ".cpp")  # of rnnops, which only its compiler reads


def is_prose(changed: Sequence[str]) -> bool:
    return all(name.endswith(_PROSE) for name in changed)


def is_unread(changed: Sequence[str], sources: Sequence[str], head: Side, usage: Usage) -> bool:
    """Whether head was built and loaded without these files, and names them nowhere."""
    named = _named_in(head, usage.own - {_settings_of(head)}, changed)
    return not (named or usage.own & {*changed} or _in_sources(changed, sources, head))


def runs_the_same(
    changed: Sequence[str],
    sources: Sequence[str],
    builds: dict[Side, Usage],
    runs: dict[Side, Usage],
    same_command: bool,
    since: float,
) -> bool:
    """`builds` and `runs` have what base and head used, in that order, `since` the builds began."""
    base, head = runs
    ran = _files_run(runs)
    used = ran.union(*(each.own for each in builds.values()))
    # Nobody opens a link, nor a file that is only looked for.
    links = {name for side in runs for name in side.files() if (side.tree / name).is_symlink()}
    come_or_gone = {*changed} & ({*base.files()} ^ {*head.files()})
    if (
        scope.differing(links, base, head)
        or any(_named_in(side, ran, come_or_gone) for side in runs)
        or _in_sources({*changed} - used, sources, head)
    ):
        return False
    before, after = (
        {path.read_bytes() for path in made_outside(side, runs[side], since)} for side in runs
    )
    if before == after and not scope.differing(ran - _compiled_alike(ran, runs), base, head):
        return True
    # A build need not give the same bytes twice, but it had nothing new to work on.
    looked_for = any(_named_in(side, used, come_or_gone) for side in runs)
    ran_git = any(each.ran_git for each in builds.values())
    return same_command and not looked_for and not ran_git and not used & {*changed}


def _files_run(runs: dict[Side, Usage]) -> set[str]:
    """The gate itself opens pyproject.toml, for the variants, whenever it starts a worker."""
    base, head = runs
    ran = runs[base].own | runs[head].own
    by_kernel = any(side.project / settings.FILE in runs[side].logged for side in runs)
    return ran if by_kernel else ran - {_settings_of(head)}


def _compiled_alike(ran: set[str], runs: dict[Side, Usage]) -> set[str]:
    """rnnops compiles into its cache. If the libraries are the same, their sources do not count."""
    directory = cache.cache_directory().resolve()
    before, after = (
        {cache.read(e.name) for e in each.logged if e.parent == directory and e.suffix == ".so"}
        for each in runs.values()
    )
    sources = scope.matching(ran, [f"{scope.LIBRARY}/*{suffix}" for suffix in _COMPILED])
    return {*sources} if before and None not in before and before == after else set()


def _named_in(side: Side, files: Iterable[str], names: Collection[str]) -> bool:
    words = {bytes(Path(Path(name).name)) for name in names}
    paths = filter(Path.is_file, map(side.tree.joinpath, files if words else ()))
    return any(word in text for text in map(Path.read_bytes, paths) for word in words)


def _in_sources(names: Iterable[str], sources: Sequence[str], head: Side) -> bool:
    return bool(scope.matching(names, [scope.from_root(head, each) for each in sources]))


def _settings_of(side: Side) -> str:
    return str((side.project / settings.FILE).relative_to(side.tree))
