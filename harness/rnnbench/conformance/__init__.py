"""The conformance suite: cases, checks and diagnosis."""

from rnnbench.conformance.cases import Case
from rnnbench.conformance.catalogue import Shard, default_cases, random_cases
from rnnbench.conformance.outcomes import CaseResult, Outcome, exit_code
from rnnbench.conformance.suite import run_suite
from rnnbench.conformance.summary import account, findings
from rnnbench.conformance.trial import judge_case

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
