"""All that rnnbench asks of git. Nothing here changes a working tree or its index."""

import os
import shutil
import subprocess
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rnnbench.text import without_credentials
from rnnops import InputError, UnavailableError

# Options for commits that name nobody. GIT_AUTHOR_NAME and its kin override them.
NOBODY = ("-c", "user.name=rnnbench", "-c", "user.email=rnnbench@example.invalid")

_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Entry:
    """A file, link or submodule in a commit."""

    mode: str
    id: str
    path: str


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, directory: Path) -> "Repository":
        try:
            return cls(Path(cls(directory).git("rev-parse", "--show-toplevel").removesuffix("\n")))
        except UnavailableError as error:
            raise InputError(f"this command needs a git working tree, and {error}") from None

    def git(self, *arguments: str, **environment: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(self.root), *arguments]
        try:
            done = subprocess.run(command, capture_output=True, env=os.environ | environment)
        except FileNotFoundError:
            raise UnavailableError("git is not installed") from None
        if done.returncode:
            complaint = done.stderr.decode(errors="replace").strip()
            raise UnavailableError(f"git says: {without_credentials(complaint)}")
        return os.fsdecode(done.stdout)

    def with_index(self, index: Path) -> Callable[..., str]:
        """`git`, on an index file of the caller's own."""
        whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
        return partial(self.git, *whole, GIT_INDEX_FILE=str(index))

    def entries(self, commit: str) -> list[Entry]:
        lines = (line.partition("\t") for line in self._listing("ls-tree", "-r", "-z", commit))
        return [Entry(facts.split()[0], facts.split()[2], path) for facts, _, path in lines]

    def commit(self, ref: str) -> str:
        try:
            named = self.git("rev-parse", "--verify", "--end-of-options", ref).strip()
            return self.git("rev-parse", "--verify", f"{named}^{{commit}}").strip()
        except UnavailableError:
            problem = f"base is {ref!r}, which names no commit in this repository"
        if self.git("rev-parse", "--is-shallow-repository").strip() == "true":
            raise InputError(
                f"{problem}. This is a shallow clone: run `git fetch --unshallow` and fetch that "
                "branch, or give actions/checkout `fetch-depth: 0`"
            )
        raise InputError(
            f"{problem}. A branch of a remote needs fetching, and a name like origin/main"
        )

    def trailers(self, key: str, since: str) -> list[str]:
        """The values of this trailer in the commits that HEAD has and `since` has not."""
        layout = f"--format=%(trailers:key={key},valueonly,unfold)"
        lines = self.git("log", "--no-show-signature", layout, f"{since}..HEAD", "--").splitlines()
        return [line for line in lines if line.strip()]

    def export(self, commit: str, target: Path) -> None:
        """Check out through an index of its own. `git archive` would obey export-ignore."""
        target.mkdir(parents=True, exist_ok=True)
        index = target / ".rnnbench-index"
        git = self.with_index(index)
        git("read-tree", commit)
        git("checkout-index", "--all", f"--prefix={target}/")
        index.unlink()
        for entry in self.entries(commit):
            if entry.mode == _SUBMODULE_MODE and (self.root / entry.path / ".git").exists():
                Repository(self.root / entry.path).export(entry.id, target / entry.path)

    def copy_working_tree(self, target: Path, without: Collection[Path] = ()) -> None:
        """Every file that git tracks or does not ignore, as it is now."""
        target.mkdir(parents=True, exist_ok=True)
        names = self._listing("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in dict.fromkeys(names):
            source, copy = self.root / name, target / name
            if source in without or "__pycache__" in Path(name).parts:
                continue
            if source.is_symlink() or source.is_file():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, copy, follow_symlinks=False)
            elif (source / ".git").exists():
                Repository(source).copy_working_tree(copy, without)

    def _listing(self, *arguments: str) -> list[str]:
        return self.git(*arguments).split("\0")[:-1]
