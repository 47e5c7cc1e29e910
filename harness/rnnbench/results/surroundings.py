"""What a run records about where it took place, and what it must not."""

import os
import platform
import pwd
import re
import sys
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

import rnnbench
from rnnbench.exit_codes import ExitCode
from rnnbench.repository import Repository
from rnnbench.results.processor import this_processor
from rnnbench.results.records import Commit, Machine, Run
from rnnops import UnavailableError


def available_cpus() -> int:
    from rnnops import resources  # a gate's workers import this module with base's rnnops

    return resources.available_cpus()


def start_run(command: str, machine_name: str = "", /, **settings: float) -> Run:
    """A run that has judged nothing yet. Fill it in with `dataclasses.replace`."""
    return Run(
        id=uuid.uuid4().hex,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=command,
        machine=_machine(machine_name),
        exit_code=ExitCode.BROKEN,
        commit=_commit(),
        versions={"rnnbench": rnnbench.__version__, "numpy": np.__version__},
        settings=settings,
    )


def anonymiser() -> Callable[[str], str]:
    """A function that takes this machine's directories, host and user out of a message."""
    directories = {
        str(Path(rnnbench.__file__).parents[2]): "<source>",
        str(Path.cwd()): ".",
        sys.base_prefix: "<python>",
        sys.prefix: "<python>",
        os.path.expanduser("~"): "~",  # noqa: PTH111 - Path.home() raises where there is none
    }
    users = [user.pw_name for user in pwd.getpwall() if user.pw_uid == os.getuid()]
    host = platform.node()
    names = dict.fromkeys([*users, os.environ.get("USER", "")], "<user>")
    names |= dict.fromkeys([host, host.partition(".")[0]], "<host>")
    stand_ins = {old: new for old, new in (directories | names).items() if len(old) > 1}
    longest_first = map(re.escape, sorted(stand_ins, key=len, reverse=True))
    # Not within a word, unless that is a compiler's flag with a path joined on: -I/home/...
    pattern = re.compile(rf"(?:(?<!\w)|(?<=-[IL])(?=/))(?:{'|'.join(longest_first)})(?!\w)")
    return lambda text: pattern.sub(lambda found: stand_ins[found[0]], text)


def _machine(name: str) -> Machine:
    named = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return Machine(
        cpu=named[1].strip() if named else platform.machine(),
        cpus=available_cpus(),
        architecture=platform.machine(),
        system=platform.system(),
        python=platform.python_version(),
        processor=this_processor(),
        name=" ".join(name.split()),
    )


def _commit() -> Commit | None:
    """The commit of the working directory, if that is a checkout."""
    git = Repository(Path.cwd()).git
    try:
        line = git("log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%H %cI %s")
        dirty = bool(git("status", "--porcelain", "-uno"))
    except UnavailableError:
        return None
    commit, time, subject = os.fsencode(line).decode(errors="replace").split(" ", 2)
    return Commit(commit, time, dirty, subject.strip())
