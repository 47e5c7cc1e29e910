"""Text from users, files and kernels, made safe for a terminal, a CI log or a report."""

import re

from rnnops.formats.reading import printable

# GitHub's runner obeys `::name` at the start of a line and `##[name]` anywhere; Azure's, `##vso[`.
_COMMAND = re.compile(r"^ *(?=::)|##(?=(?:vso)?\[)", re.IGNORECASE | re.MULTILINE)


def without_controls(text: str) -> str:
    """The same lines, with spaces for tabs and `?` for other control characters."""
    lines = re.split(r"\r?\n", text)
    return "\n".join(
        each if each.isprintable() else printable(each.expandtabs(4)) for each in lines
    )


def inert(text: str) -> str:
    """The same lines, with `?` for control characters and a backslash in CI's log commands."""
    return _COMMAND.sub(r"\g<0>\\", without_controls(text))


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def without_credentials(text: str) -> str:
    """All that may be a secret in a URL goes: what stands before an @, and any query."""
    text = re.sub(r"(?<!\S)(['\"]?\w+:/+)?\S*@", r"\1***@", text)
    return re.sub(r"(\w:/[^\s?]*\?)[^\s'\"]+", r"\1***", text)
