"""A user's own repository: a kernel that must be built, and a few lines of settings."""

import os
import subprocess
import sys
from contextlib import chdir, contextmanager
from pathlib import Path

from rnnbench import results
from rnnbench.gate.sides import checked_out
from rnnbench.repository import Repository

GRU, LSTM = "gru-t3-n2-i3-h4", "lstm-t3-n2-i3-h4"

# A sleep sets the speed, and the floor is high, so that no verdict hangs on the machine's noise.
SETTINGS = f"""
[tool.rnnbench]
impl = "kernel:Kernel"

[tool.rnnbench.gate]
build = "mkdir src && cp kernel.in src/kernel.py"
shape = ["{GRU}"]
max-size = 100
floor = 50
error-rate = 20
"""

KERNEL = """
import time
from rnnops.reference import REFERENCE

SLEEP, REFUSED, WRONG = {sleep}, {refused!r}, {wrong!r}

class Kernel:
    name = "kernel"

    def unsupported(self, rnn, precision):
        return "<not> `this` cell" if rnn.cell.name == REFUSED else None

    def prepare(self, rnn, precision, threads):
        kernel = REFERENCE.prepare(rnn, precision, threads)

        def call(*arguments):
            time.sleep(SLEEP)
            y, h, c = kernel(*arguments)
            return y + (rnn.cell.name == WRONG), h, c

        return call
"""


def kernel(sleep=0.004, refused="", wrong=""):
    return KERNEL.format(sleep=sleep, refused=refused, wrong=wrong)


class UserRepository:
    def __init__(self, parent):
        self.root, self.scratch, self.out = (parent / name for name in ("my repo", "tmp", "out"))
        self.root.mkdir()
        self.scratch.mkdir()
        who = {"NAME": "test", "EMAIL": "test@example.invalid"}
        self.environment = {
            **os.environ,
            **{f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who},
            "GIT_CONFIG_GLOBAL": os.devnull,
            "TMPDIR": str(self.scratch),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        }
        self.git("init", "--initial-branch=main")
        self.commit({"pyproject.toml": SETTINGS, "kernel.in": kernel()})

    def run(self, *command):
        return subprocess.run(
            command, cwd=self.root, env=self.environment, capture_output=True, text=True
        )

    def git(self, *arguments):
        done = self.run("git", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def gate_command(self, *options, base="HEAD"):
        return [
            sys.executable,
            "-m",
            "rnnbench",
            "gate",
            "--base",
            base,
            "--out",
            self.out,
            *options,
        ]

    def gate(self, *options, base="HEAD"):
        """Whatever the verdict, there must be no traceback, and nothing changed or left behind."""
        before = self.state()
        done = self.run(*self.gate_command(*options, base=base))
        assert "Traceback" not in done.stderr
        assert self.state() == before
        return done

    @contextmanager
    def sides(self, base="HEAD"):
        """The gate's copies, in this process."""
        with chdir(self.root):
            repository = Repository.around(self.root)
            with checked_out(repository, repository.commit(base), ()) as both:
                yield both

    def record(self):
        (run,) = results.load(self.out / "gate.json")
        return run.gate

    def state(self):
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}, list(self.scratch.iterdir())
