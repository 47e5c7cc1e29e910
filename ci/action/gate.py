"""The action's third step: run the gate, and tell GitHub its verdict. It exits as the gate did."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from base import find_base
from rnnbench import results
from rnnbench.exit_codes import ExitCode
from rnnbench.repository import Repository
from rnnbench.text import inert
from rnnops import InputError

# GitHub drops a summary of about a mebibyte without a word.
_LONGEST_SUMMARY = 900_000
_OWN_OPTIONS = {
    "--base": "Use the input `base`",
    "--out": "The output `report` names the directory",
}


def gate_options() -> list[str]:
    options = [f"--impl={each}" for each in _words("impl")]
    if build := os.environ["INPUT_BUILD"]:
        options.append(f"--build={build}")
    others = _words("args")
    for name in (each.partition("=")[0] for each in others):
        if name in _OWN_OPTIONS:
            raise InputError(f"the input `args` has {name}. {_OWN_OPTIONS[name]}")
    return [*options, *others]


def _words(name: str) -> list[str]:
    try:
        return shlex.split(os.environ[f"INPUT_{name.upper()}"])
    except ValueError as error:
        raise InputError(f"the input `{name}` cannot be split into words: {error}") from None


def run_gate(options: list[str]) -> int:
    # So that `python` and `pip` in a build command are the ones that will load the kernel.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-Pm", "rnnbench", "gate", *options]
    with subprocess.Popen(command, env=os.environ | {"PATH": path}) as gate:
        for each in (signal.SIGINT, signal.SIGTERM):  # a cancelled job signals only this process
            signal.signal(each, lambda number, _: gate.send_signal(number))
    return gate.returncode


def verdict_of(status: int, report: Path) -> ExitCode:
    """Python itself exits with 1 on a crash, and `--help` with 0. Neither is a verdict."""
    if status == ExitCode.USAGE:
        return ExitCode.USAGE
    try:
        is_judged = bool(results.load(report / "gate.json"))
    except InputError:
        is_judged = False
    return ExitCode(status) if is_judged and status in list(ExitCode) else ExitCode.BROKEN


def page_of(code: ExitCode, report: Path) -> bytes:
    summary = report / "summary.md"
    text = summary.read_bytes() if summary.exists() else b""
    if not text or text.startswith(b"# Passed") != (code is ExitCode.OK):
        heading = "Bad usage" if code is ExitCode.USAGE else "Broken"
        return f"# {heading}: the gate gave no verdict, and the job's log says why\n".encode()
    if len(text) > _LONGEST_SUMMARY:
        return text.splitlines()[0] + b"\n\nThe rest is too long for this page: see summary.md.\n"
    return text


def _append(variable: str, text: bytes) -> None:
    with Path(os.environ[variable]).open("ab") as file:
        file.write(text)


def main() -> int:
    # A new directory, so that no earlier verdict can pass for this one.
    prefix = f"rnnbench-{os.environ['GITHUB_JOB']}-"
    report = Path(tempfile.mkdtemp(prefix=prefix, dir=os.environ["RUNNER_TEMP"]))
    outputs = {}
    try:
        options = gate_options()
        event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        named, kind = os.environ["INPUT_BASE"].strip(), os.environ["GITHUB_EVENT_NAME"]
        outputs["base"] = base = find_base(Repository.around(Path.cwd()), named, kind, event)
        code = verdict_of(run_gate([f"--base={base}", f"--out={report}", *options]), report)
    except InputError as error:
        print(inert(f"error: {error}"), file=sys.stderr)
        code = ExitCode.USAGE
    outputs["verdict"] = "passed" if code is ExitCode.OK else code.name.lower()
    outputs["exit-code"] = str(code.value)
    if any(report.iterdir()):
        outputs |= {"report": str(report), "unique-name": report.name}
    _append("GITHUB_STEP_SUMMARY", page_of(code, report))
    _append("GITHUB_OUTPUT", "".join(f"{k}={v}\n" for k, v in outputs.items()).encode())
    return code


if __name__ == "__main__":
    sys.exit(main())
