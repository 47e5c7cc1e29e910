"""The conformance suite: cases, checks and diagnosis."""

from rnnbench.conformance.outcomes import CaseResult, Outcome, exit_code

__all__ = ["CaseResult", "Outcome", "exit_code"]
