"""The syntax of a .cfg file."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from rnnops.errors import FormatError
from rnnops.formats.reading import inspect

LARGEST_CFG = 2**20  # bytes

# Darknet stops at a number's first stray character. Where that would cut 1,024 or 0,7 short, the
# writer meant something else.
_WHOLE = re.compile(r"([+-]?[0-9]{1,9})(?:\.0*)?(?![0-9.,'_]|[eE][+-]?[0-9])")
_REAL = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?![0-9.,'_])")


@dataclass(frozen=True)
class Section:
    name: str
    line: int
    options: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"[{_short(self.name)}] at line {self.line}"

    def whole(self, key: str, default: int, least: int = 0) -> int:
        value = int(self._number(key, default, _WHOLE, "a whole number of at most 9 digits"))
        if value < least:
            raise FormatError(f"{key} is {value}; expected a whole number from {least} up")
        return value

    def real(self, key: str, default: float) -> float:
        return float(self._number(key, default, _REAL, "a number such as 0.5"))

    def word(self, key: str, default: str, fallback: str) -> str:
        """`fallback` is what Darknet takes in place of a word that it does not know."""
        text = self._text(key, default)
        word = _as_meant(text)
        if word not in (text, fallback):
            raise FormatError(
                f"{key} is {_short(text)!r}, which is ambiguous: Darknet keeps a comment or an "
                f"unusual blank in the word, and then uses {fallback}. Write {key}={fallback} if "
                f"Darknet trained with this line, or else {key}={_short(word)} alone on its line"
            )
        return word

    def _text(self, key: str, default: str) -> str:
        first = next((each for each in self.options if _as_meant(each).lower() == key), key)
        if first != key:
            raise FormatError(
                f"the key {_short(first)!r} is ambiguous: Darknet passes over it. Delete it if "
                f"Darknet trained with this line, or else write it as {key}"
            )
        return self.options.get(key, default)

    def _number(self, key: str, default: float, form: re.Pattern[str], expected: str) -> str:
        text = self._text(key, str(default))
        if not (found := form.match(text[:64])):
            raise FormatError(f"{key} is {_short(text)!r}; expected {expected}")
        return found[1]


def read_sections(path: Path) -> list[Section]:
    size, head = inspect(path)
    if b"\0" in head:
        raise FormatError("it is not UTF-8 text; expected a .cfg file")
    if size > LARGEST_CFG:
        raise FormatError(f"it has {size:,} bytes; a .cfg file may have {LARGEST_CFG:,}")
    sections: list[Section] = []
    # Only comments hold more than ASCII, so their encoding does not matter.
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    for number, written in enumerate(lines, 1):
        line = _as_meant(written)
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(line[1:-1], number))
        elif "=" in line and sections:
            key, _, value = re.sub(r"[ \t]", "", written).partition("=")  # as Darknet sees them
            sections[-1].options.setdefault(key, value)
        elif line:
            expected = "[section] or key=value" if sections else "[net]"
            raise FormatError(f"line {number} is {_short(written.strip())!r}; expected {expected}")
    return sections


def _as_meant(text: str) -> str:
    return re.sub(r"\s|[#;].*", "", text)


def _short(text: str) -> str:
    return text if len(text) <= 40 else text[:40] + "..."
