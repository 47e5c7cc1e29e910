"""The results file: what it records, and reading and writing it."""

from rnnbench.results.file import load, merge, save
from rnnbench.results.records import Entrant, Measurement, Role, Run, WorkloadRecord
from rnnbench.results.surroundings import start_run

__all__ = [
    "Entrant",
    "Measurement",
    "Role",
    "Run",
    "WorkloadRecord",
    "load",
    "merge",
    "save",
    "start_run",
]
