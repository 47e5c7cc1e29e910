"""All that rnnbench asks of git. Nothing here changes the user's working tree or its index."""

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
# Git sets these for its hooks. They would lead a command in a copy back to the original.
_LOCATING = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE"),
)
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")


def environment_elsewhere() -> dict[str, str]:
    """This process's environment, for commands that work in another repository."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATING}


@dataclass(frozen=True)
class Entry:
    """A file, link or submodule in a commit."""

    mode: str
    id: str
    path: str


@dataclass(frozen=True)
class Repository:
    root: Path
    is_other: bool = False  # than the one that GIT_DIR and its kin may name

    @classmethod
    def around(cls, directory: Path) -> "Repository":
        try:
            return cls(Path(cls(directory).git("rev-parse", "--show-toplevel").removesuffix("\n")))
        except UnavailableError as error:
            raise InputError(f"this command needs a git working tree, and {error}") from None

    def git(self, *arguments: str, stdin: str = "", **environment: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(self.root), *arguments]
        environment = (environment_elsewhere() if self.is_other else dict(os.environ)) | environment
        try:
            done = subprocess.run(
                command, input=os.fsencode(stdin), capture_output=True, env=environment
            )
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
        return self._entries(2, "ls-tree", "-r", "-z", commit)

    def submodules(self) -> dict[str, str]:
        """By its path, the commit that the index names for each."""
        staged = self._entries(1, "ls-files", "-z", "--stage")
        return {each.path: each.id for each in staged if each.mode == _SUBMODULE_MODE}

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
                self._inner(entry.path).export(entry.id, target / entry.path)
        self._lend_history(commit, target)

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
                self._inner(name).copy_working_tree(copy, without)
            elif source.is_dir():  # a submodule that is not checked out, which a build may fetch
                copy.mkdir(parents=True, exist_ok=True)
        if commit := self.git("rev-list", "-1", "--ignore-missing", "HEAD", "--").strip():
            self._lend_history(commit, target, self.git("branch", "--show-current").strip())

    def ignored_files(self) -> list[str]:
        return self._listing("ls-files", "-z", "--others", "--ignored", "--exclude-standard")

    def _inner(self, path: str) -> "Repository":
        return Repository(self.root / path, is_other=True)

    def _lend_history(self, commit: str, target: Path, branch: str = "") -> None:
        """Make a copy a repository at this commit, since builds ask git for their version.

        It borrows the objects and has refs of its own. `git clone --shared` does not do that for a
        shallow clone, nor for a commit that no branch holds.
        """
        git = partial(Repository(target, is_other=True).git, *_NO_HOOKS)
        hashes = self.git("rev-parse", "--show-object-format").strip()
        git("init", "--template=", f"--object-format={hashes}")
        (target / ".git/objects/info/alternates").write_bytes(bytes(self._own_file("objects")))
        if (shallow := self._own_file("shallow")).exists():
            shutil.copyfile(shallow, target / ".git/shallow")
        layout = "--format=update %(refname) %(objectname)"
        refs = self.git("for-each-ref", layout, "refs/tags", "refs/heads", "refs/remotes")
        git("update-ref", "--stdin", stdin=refs)
        if branch:
            git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
        else:
            git("update-ref", "--no-deref", "HEAD", commit)
        git("config", "submodule.active", ".")
        git("read-tree", "HEAD")
        git("update-index", "-q", "--refresh")
        git("-c", "core.safecrlf=false", "add", "--all")  # packaging tools take what git lists

    def _own_file(self, name: str) -> Path:
        return self.root / self.git("rev-parse", "--git-path", name).removesuffix("\n")

    def _entries(self, id_column: int, *arguments: str) -> list[Entry]:
        lines = (line.partition("\t") for line in self._listing(*arguments))
        return [Entry(facts.split()[0], facts.split()[id_column], path) for facts, _, path in lines]

    def _listing(self, *arguments: str) -> list[str]:
        return self.git(*arguments).split("\0")[:-1]
