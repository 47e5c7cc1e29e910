"""The terms of a run: base's settings govern, unless head's are stricter or were accepted."""

from collections.abc import Sequence
from dataclasses import dataclass

from rnnbench.gate import scope, verdict
from rnnbench.gate.request import GOVERNED, Request, overruled, strictest
from rnnbench.gate.sides import Side
from rnnops import BuildError, InputError

SETTINGS_WORD = "settings"
_KNOWN_FAILURES = "known-failures"  # head's is used, but a change is flagged
_NOT_FLAGGED = ("suite", "shape", "budget")  # the summary has other words for these


@dataclass(frozen=True)
class Terms:
    asked: Request  # by head
    by_base: Request
    governing: Request
    acceptances: tuple[str, ...]
    spent: tuple[str, ...] = ()  # the acceptances that let a setting through
    changes: tuple[str, ...] = ()  # of settings, to be flagged
    notes: tuple[str, ...] = ()

    @property
    def acceptance_of_impl(self) -> str:
        """It vouches that an implementation which base lacks is new."""
        return verdict.acceptance_of(["impl"], self.acceptances)


def settle(asked: Request, base: Side, head: Side, trailers: Sequence[str]) -> Terms:
    # A setting must not accept itself.
    signed = [*(asked.accept if "accept" in asked.on_command_line else ()), *trailers]
    keys = [key for key in (*GOVERNED, _KNOWN_FAILURES) if key not in asked.on_command_line]
    try:
        differing = [key for key in keys if base.values(key) != head.values(key)]
    except BuildError:
        differing = keys
    accepted = {key: text for key in differing if (text := _acceptance_of(key, signed))}
    binding = [key for key in keys if key in GOVERNED and key not in accepted]
    try:
        by_base = _by_base(asked, base, binding)
    except (InputError, BuildError) as error:
        advice = verdict.advice(SETTINGS_WORD)
        raise BuildError(f"base's settings cannot be used: {error}\n{advice}") from None
    governing = strictest(asked, by_base)
    notes = [f"Head's {key} governs. Accepted: {text}" for key, text in accepted.items()]
    if kept := overruled(asked, governing):
        notes += [
            f"Base's settings govern these, and not head's: {', '.join(kept)}.",
            verdict.advice(SETTINGS_WORD),
        ]
    changes = [
        f"pyproject.toml: {key}" + ", accepted" * (key in accepted)
        for key in differing
        if key in accepted or key not in _NOT_FLAGGED
    ]
    acceptances = (*governing.accept, *trailers)
    spent = tuple(accepted.values())
    return Terms(asked, by_base, governing, acceptances, spent, tuple(changes), tuple(notes))


def _by_base(asked: Request, base: Side, keys: Sequence[str]) -> Request:
    if not asked.with_settings or not keys:
        return asked
    # In a user's repository, a base that names nothing to gate asks for nothing of ours either.
    void = () if scope.impls_of(base) else ("impl", "cell")
    return asked.with_settings(base, [key for key in keys if key not in void])


def _acceptance_of(key: str, acceptances: Sequence[str]) -> str:
    return verdict.acceptance_of((key, SETTINGS_WORD, verdict.SUITE_WORD), acceptances)
