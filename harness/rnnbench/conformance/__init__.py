"""The conformance suite: cases, checks and diagnosis."""

from rnnbench.conformance.grouping import findings
from rnnbench.conformance.suite import run_suite
from rnnbench.conformance.summary import account
from rnnbench.conformance.trial import judge_case
from rnnbench.problems.cases import Case
from rnnbench.problems.catalogue import Shard, default_cases, random_cases
from rnnbench.results.outcomes import CaseResult, Outcome, exit_code

__all__ = [
    "Case",
    "CaseResult",
    "Outcome",
    "Shard",
    "account",
    "default_cases",
    "exit_code",
    "findings",
    "judge_case",
    "random_cases",
    "run_suite",
]
