"""The data branch: one file for each run, added without a checkout and without losing a race."""

import os
import random
import re
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rnnbench import results
from rnnbench.repository import NOBODY, Repository
from rnnbench.results import Run
from rnnbench.results.file import progress
from rnnbench.text import without_credentials
from rnnbench.wording import plural
from rnnops import InputError, UnavailableError

BRANCH = "rnnbench-results"

_RUN_FILE = re.compile(r"runs/[\w-]{1,100}\.json", re.ASCII)
_PLAIN_FILE = "100644"
# A refusal that leaves the branch where it was is a lock held by another publisher, or is final.
_MOST_IDLE_ATTEMPTS, _MOST_ATTEMPTS = 4, 200


@dataclass(frozen=True)
class DataBranch:
    """A branch of `repository`, or of `remote` if there is one. Only then is anything pushed."""

    repository: Repository
    name: str = BRANCH
    remote: str | None = None

    def __post_init__(self) -> None:
        try:
            self.repository.git("check-ref-format", self._ref)
        except UnavailableError:
            raise InputError(f"branch is {self.name!r}, which git does not allow") from None
        in_use = self.repository.git("worktree", "list", "--porcelain").splitlines()
        if self.remote is None and f"branch {self._ref}" in in_use:
            raise InputError(f"{self} is checked out, and publishing never changes a working tree")

    def __str__(self) -> str:
        return self.name + (f" of {without_credentials(self.remote)}" if self.remote else "")

    def add(self, runs: Sequence[Run]) -> tuple[str | None, int]:
        """The commit that holds all of the runs, and how many it took that were not there yet."""
        with tempfile.TemporaryDirectory(prefix="rnnbench-publish-") as scratch:
            tip, idle = self._tip(), 0
            blobs = self._stored(runs, Path(scratch))
            for _ in range(_MOST_ATTEMPTS):
                present = self._files(tip)
                news = {
                    _file_of(run): blob
                    for run, blob in zip(runs, blobs, strict=True)
                    if self._is_news(run, blob, present.get(_file_of(run)), Path(scratch))
                }
                if not news:
                    return tip, 0
                commit = self._commit(tip, news, Path(scratch) / "index")
                try:
                    self._advance(tip, commit)
                    return commit, len(news)
                except UnavailableError as error:
                    refusal = error
                time.sleep(random.uniform(0.05, 0.3))
                tip, earlier = self._tip(), tip
                idle = idle + 1 if tip == earlier else 0
                if idle == _MOST_IDLE_ATTEMPTS:
                    break
        raise UnavailableError(f"nothing was added to {self}: {refusal}")

    def export(self, commit: str, target: Path) -> list[Path]:
        """Write the runs' files under `target`."""
        self.repository.export(commit, target)
        return [target / name for name in self._files(commit)]

    @property
    def _ref(self) -> str:
        return f"refs/heads/{self.name}"

    def _tip(self) -> str | None:
        git = self.repository.git
        listing = git("ls-remote", "--", self.remote or ".", self._ref)
        tip = {ref: commit for commit, ref in map(str.split, listing.splitlines())}.get(self._ref)
        if tip and self.remote:
            only_objects = ("--refmap=", "--no-write-fetch-head", "--no-tags", "--no-auto-gc")
            git("fetch", *only_objects, "--no-recurse-submodules", "--", self.remote, self._ref)
        return tip

    def _files(self, commit: str | None) -> dict[str, str]:
        """Each run's file, with its blob. A branch of code, named by mistake, is refused."""
        if commit is None:
            return {}
        entries = self.repository.entries(commit)
        files = {e.path: e.id for e in entries if e.mode == _PLAIN_FILE}
        runs = {path: blob for path, blob in files.items() if _RUN_FILE.fullmatch(path)}
        if entries and not runs:
            raise InputError(f"{self} holds other files, and no run; name another with --branch")
        return runs

    def _stored(self, runs: Sequence[Run], scratch: Path) -> list[str]:
        paths = [scratch / _file_of(run) for run in runs]
        for run, path in zip(runs, paths, strict=True):
            results.save(path, [run])
        return self.repository.git("hash-object", "-w", "--no-filters", *map(str, paths)).split()

    def _is_news(self, run: Run, blob: str, published: str | None, scratch: Path) -> bool:
        """What is published stays as it is, unless it was partial and the run has got further."""
        if published is None or published == blob:
            return published is None
        copy = scratch / _file_of(run)
        copy.write_bytes(os.fsencode(self.repository.git("cat-file", "blob", published)))
        return any(each.partial and progress(each) < progress(run) for each in results.load(copy))

    def _commit(self, parent: str | None, blobs: dict[str, str], index: Path) -> str:
        entries = [f"{_PLAIN_FILE},{blob},{path}" for path, blob in blobs.items()]
        git = self.repository.with_index(index)
        git("read-tree", parent or "--empty")
        git("update-index", "--add", *(word for e in entries for word in ("--cacheinfo", e)))
        parents = ("-p", parent) if parent else ()
        message = f"Add {plural(len(blobs), 'run')}"
        return git(
            *NOBODY, "commit-tree", git("write-tree").strip(), *parents, "-m", message
        ).strip()

    def _advance(self, old: str | None, new: str) -> None:
        """Both ways fail if the branch has moved since `old`."""
        if self.remote:
            only_this = ("--no-follow-tags", "--no-recurse-submodules")
            self.repository.git("push", *only_this, "--", self.remote, f"{new}:{self._ref}")
        else:
            self.repository.git("update-ref", self._ref, new, old or "")


def _file_of(run: Run) -> str:
    path = f"runs/{run.id}.json"
    if not _RUN_FILE.fullmatch(path):
        raise InputError(f"a run's id is {run.id[:200]!r}; expected letters, digits and dashes")
    return path
