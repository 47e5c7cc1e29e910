"""Figures and verdicts in words, the same on a page and on a terminal."""

from collections.abc import Iterable

from rnnbench.exit_codes import ExitCode

TIMES = "\N{MULTIPLICATION SIGN}"

VERDICTS = {
    ExitCode.OK: "Passed",
    ExitCode.WRONG: "Wrong results",
    ExitCode.USAGE: "Bad usage",
    ExitCode.SLOWER: "Slower",
    ExitCode.BROKEN: "Broken: something was missing, crashed or hung, or nothing was judged",
    ExitCode.UNDECIDED: "Undecided",
}


def verdict(code: ExitCode, impossible_times: int = 0) -> str:
    if not impossible_times:
        return VERDICTS[code]
    beat = "beats" if impossible_times == 1 else "beat"
    link = {ExitCode.OK: ", but", ExitCode.UNDECIDED: ":"}.get(code, "; and")
    return f"{VERDICTS[code]}{link} {plural(impossible_times, 'time')} {beat} the machine's limit"


def interrupted(code: ExitCode) -> str:
    wrong = ", and some are wrong" * (code is ExitCode.WRONG)
    return f"Interrupted: these results are partial{wrong}"


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")  # first, or 999.7 us would come out as 1e+03 us
    units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s"))
    scale, unit = next((each for each in units if seconds >= each[0]), units[-1])
    value = round(seconds / scale, 6)
    decimals = sum(value < limit for limit in (1, 10, 100))
    return f"{value:.{decimals}f} {unit}"


def factor(speedup: float) -> str:
    """A loss is rounded neither up to a tie nor down to nothing."""
    if speedup < 0.01:
        return f"{speedup:.1g}"
    return f"{min(speedup, 0.99) if speedup < 1 else speedup:.2f}"


def ratio(speedup: float) -> str:
    return factor(speedup) + TIMES


def percent(share: float) -> str:
    """A small share is not rounded down to nothing."""
    return f"{share:.0%}" if share >= 0.0095 or not share else f"{max(100 * share, 0.01):.1g}%"


def declared(activation_error: float) -> str:
    """What stands beside the results and times of an approximate implementation."""
    return f"activations off by up to {activation_error:g}" if activation_error else ""


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listed(words: Iterable[str], link: str = "and") -> str:
    """As in "a, b and c"."""
    *others, last = [*words] or [""]
    return f"{', '.join(others)} {link} {last}" if others else last


def round_duration(seconds: float) -> str:
    """For an axis, whose ticks need no trailing zeros."""
    number, unit = duration(seconds).split()
    return f"{float(number):g} {unit}"


def count(number: float, unit: str = "") -> str:
    """Such as 283 G, with three figures at most."""
    number = float(f"{number:.3g}")
    power = sum(number >= 1000**each for each in range(1, 6))
    return f"{number / 1000**power:g} {' kMGTP'[power].strip()}{unit}".strip()
