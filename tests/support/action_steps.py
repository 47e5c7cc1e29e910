"""Runs action.yml as a runner would. Other actions are not run: their inputs are noted."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
REFERENCE = re.compile(r"inputs\.[\w-]+|steps\.[\w-]+\.outputs\.[\w-]+")
_IN_PYTHON = {"!cancelled()": "True", "||": "or", "&&": "and", "!": "not "}


@dataclass
class Job:
    status: int = 0
    log: str = ""
    page: str = ""
    outputs: dict = field(default_factory=dict)
    used: dict = field(default_factory=dict)  # the inputs of each other action, by its step


def run_action(workspace, scratch, inputs, environment, event=("push", None), stand_ins=()):
    """`stand_ins` gives the outputs of the steps that are not to be run, by their ids."""
    assert inputs.keys() <= ACTION["inputs"].keys()
    values = {
        f"inputs.{name}": inputs.get(name, each.get("default", ""))
        for name, each in ACTION["inputs"].items()
    }
    job, temporary = Job(), Path(tempfile.mkdtemp(dir=scratch))
    payload, page, outputs = (temporary / name for name in ("event.json", "page.md", "outputs"))
    payload.write_text(json.dumps(event[1] or {}))
    page.touch()
    runner = {
        "GITHUB_ACTION_PATH": ROOT,
        "GITHUB_EVENT_NAME": event[0],
        "GITHUB_EVENT_PATH": payload,
        "GITHUB_JOB": "job",
        "GITHUB_OUTPUT": outputs,
        "GITHUB_STEP_SUMMARY": page,
        "RUNNER_OS": "Linux",
        "RUNNER_TEMP": temporary,
    }
    for step in ACTION["runs"]["steps"]:
        condition = step.get("if", "${{ True }}")
        if (job.status and "cancelled()" not in condition) or not _value(condition, values):
            continue
        given = dict(stand_ins).get(step["id"], {})
        if "uses" in step:
            job.used[step["id"]] = _values(step["with"], values)
        elif not given:
            outputs.write_text("")
            done = subprocess.run(
                [step["shell"], "-eo", "pipefail", "-c", step["run"]],
                cwd=workspace / _value(step["working-directory"], values),
                env=environment | runner | _values(step["env"], values),
                capture_output=True,
                text=True,
            )
            job.status, job.log = done.returncode, job.log + done.stdout + done.stderr
            given = dict(line.split("=", 1) for line in outputs.read_text().splitlines())
        values |= {f"steps.{step['id']}.outputs.{name}": text for name, text in given.items()}
    job.outputs = {name: _value(each["value"], values) for name, each in ACTION["outputs"].items()}
    job.page = page.read_text()
    return job


def _values(table, values):
    return {name: _value(text, values) for name, text in table.items()}


def _value(text, values):
    if not (found := re.fullmatch(r"\$\{\{ (.+) }}", str(text))):
        return text
    code = REFERENCE.sub(r"values.get('\g<0>', '')", found[1])
    for theirs, ours in _IN_PYTHON.items():
        code = code.replace(theirs, ours)
    return eval(code, {"values": values})
