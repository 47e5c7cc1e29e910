"""Text from users, files and kernels, made safe for a terminal or a CI log."""

import re

from rnnops.formats.reading import printable

# GitHub's runner obeys `::name` at the start of a line and `##[name]` anywhere; Azure's, `##vso[`.
_COMMAND = re.compile(r"^ *(?=::)|##(?=(?:vso)?\[)", re.IGNORECASE)


def inert(text: str) -> str:
    """The same lines, with `?` for control characters and a backslash in CI's log commands."""
    lines = (printable(line.expandtabs(4)) for line in re.split(r"\r?\n", text))
    return "\n".join(_COMMAND.sub(r"\g<0>\\", line) for line in lines)


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def without_credentials(text: str) -> str:
    """All that may be a secret in a URL goes: what stands before an @, and any query."""
    text = re.sub(r"(?<!\S)(['\"]?\w+:/+)?\S*@", r"\1***@", text)
    return re.sub(r"(\w:/[^\s?]*\?)[^\s'\"]+", r"\1***", text)
