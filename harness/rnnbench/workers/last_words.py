"""The part of a dead process's output that says why it died."""

import re

_MOST_CHARACTERS = 600
# The likeliest first. What follows such a line is mostly a list of frames, or a dump of memory.
_TELLING = (
    r"SUMMARY: \w+Sanitizer.*",
    r"^.*panicked at .*(\n(?!note:|stack backtrace).+)?",  # Rust gives its message the next line
    r"terminate called.*(\n\s*what\(\).*)?",
    r"(?i)^.*(assertion|check failed|assert failed).*",
    r"(?i)^.*(\bpanic\b|\bfatal\b|runtime error|double free|corrupt|invalid (pointer|size)).*",
)


def last_words(output: str) -> str:
    for pattern in _TELLING:
        if found := re.search(pattern, output, re.MULTILINE):
            return " ".join(found[0].split())[:_MOST_CHARACTERS]
    return output.strip()[-_MOST_CHARACTERS:]
