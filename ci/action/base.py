"""Which commit a workflow's change started from, and fetching it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rnnbench.repository import Repository
from rnnops import InputError, UnavailableError

_BRANCHES = "+refs/heads/*:refs/remotes/origin/*"
_NAME_ONE = "Name the commit to compare with in the input `base`"


def find_base(repository: Repository, named: str, kind: str, event: Mapping[str, Any]) -> str:
    """`named` is the action's input, and `kind` the name of the event."""
    _complete_history(repository)
    if named:
        return _commit(repository, named)
    if pull := event.get("pull_request"):
        tip = _checked_out(repository, pull["head"]["sha"])
        parents = repository.git("rev-parse", "HEAD^@").split()
        if parents[1:] == [tip]:  # GitHub's merge, whose target may be newer than the event says
            return parents[0]
        return _fork_point(repository, pull["base"]["sha"])
    if group := event.get("merge_group"):
        _checked_out(repository, group["head_sha"])
        return _commit(repository, group["base_sha"])
    if kind != "push":
        raise InputError(f"a {kind} event does not say what has changed. {_NAME_ONE}")
    _checked_out(repository, event["after"])
    if event["before"].strip("0"):
        return _commit(repository, event["before"])
    trunk = event["repository"]["default_branch"]
    if event["ref"] == f"refs/heads/{trunk}":
        raise InputError(f"this is the first push to {trunk}, so nothing came before. {_NAME_ONE}")
    return _fork_point(repository, trunk)


def _complete_history(repository: Repository) -> None:
    """Base alone would not do: trailers may be in any commit since, and builds read tags."""
    if repository.git("rev-parse", "--is-shallow-repository").strip() == "true":
        problem = "the history cannot be fetched. Give actions/checkout `fetch-depth: 0`"
        _fetch(repository, problem, "--unshallow", "--tags", "origin", _BRANCHES)


def _checked_out(repository: Repository, tip: str) -> str:
    """Without the change, as `pull_request_target` checks out, base would be judged and pass."""
    try:
        repository.git("merge-base", "--is-ancestor", "--end-of-options", tip, "HEAD")
    except UnavailableError:
        raise InputError(
            f"what is checked out does not have the event's commit {tip[:12]}, so the gate would "
            "not judge the change. Check that out, or name a commit in the input `base`"
        ) from None
    return tip


def _fork_point(repository: Repository, ref: str) -> str:
    commit = _commit(repository, ref)
    try:
        return repository.git("merge-base", commit, "HEAD").strip()
    except UnavailableError:
        raise InputError(f"what is checked out shares no history with {ref}. {_NAME_ONE}") from None


def _commit(repository: Repository, ref: str) -> str:
    for spelling in (ref, f"origin/{ref}"):
        with suppress(InputError):
            return repository.commit(spelling)
    # After a forced push, no branch leads to the commit before.
    problem = f"base is {ref!r}, which is not in the checkout and cannot be fetched"
    _fetch(repository, problem, "--refmap=", "--end-of-options", "origin", ref)
    return repository.commit("FETCH_HEAD")


def _fetch(repository: Repository, problem: str, *arguments: str) -> None:
    try:
        repository.git("fetch", "--no-recurse-submodules", *arguments, GIT_TERMINAL_PROMPT="0")
    except UnavailableError as error:
        raise InputError(f"{problem}\n{error}") from None
