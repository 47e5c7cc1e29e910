"""`[tool.rnnbench]` in the working directory's pyproject.toml, as defaults for the options.

A key is an option's name. It holds for every command that has the option, unless it stands in a
command's own table, such as `[tool.rnnbench.bench]`.
"""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import typer

from rnnops import InputError

FILE = Path("pyproject.toml")
VARIANTS = "variants"  # the one table that is no command's: see peers/variants.py

# These mean something else to each command: a file to one, a directory to another.
_ONLY_IN_A_COMMANDS_TABLE = ("out",)
# Shared, these say what to time. For conform they would take the place of the whole suite.
_NOT_SHARED_WITH = {
    "conform": (
        "shape",
        "model",
        "steps",
        "batch",
        "weights",
        "dialect",
        "nonlinearity",
        "direction",
    )
}


def read(path: Path = FILE) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    settings = tools.get("rnnbench", {}) if isinstance(tools, dict) else {}
    if not isinstance(settings, dict):
        raise InputError(f"{path}: tool.rnnbench is {settings!r}; expected a table")
    return settings


def defaults_for(
    name: str, commands: Mapping[str, Any], settings: dict[str, Any]
) -> dict[str, Any]:
    """One command's defaults, by parameter. A key that no command takes is refused."""
    settings = {key: value for key, value in settings.items() if key != VARIANTS}
    tables = {key: value for key, value in settings.items() if isinstance(value, dict)}
    common = {key: value for key, value in settings.items() if key not in tables}
    options = {each: _options(command) for each, command in commands.items()}
    shared = {key for own in options.values() for key in own} - set(_ONLY_IN_A_COMMANDS_TABLE)
    _require_known("tool.rnnbench", common, shared)
    _require_known("tool.rnnbench", tables, {*commands, VARIANTS})
    for command, table in tables.items():
        _require_known(f"tool.rnnbench.{command}", table, set(options[command]))
    common = {key: common[key] for key in common if key not in _NOT_SHARED_WITH.get(name, ())}
    chosen = (common | tables.get(name, {})).items()
    own = options[name]
    return {
        own[key].name: _checked(key, value, commands[name]) for key, value in chosen if key in own
    }


def _options(command: Any) -> dict[str, Any]:
    flags = ((flag, parameter) for parameter in command.params for flag in parameter.opts)
    return {flag[2:]: parameter for flag, parameter in flags if flag.startswith("--")}


def _require_known(table: str, given: Mapping[str, Any], known: set[str]) -> None:
    for key in given.keys() - known:
        if key in _ONLY_IN_A_COMMANDS_TABLE and table == "tool.rnnbench":
            raise InputError(f"{FILE}: {key} belongs in a command's table, such as [{table}.run]")
        expected = " or ".join(get_close_matches(key, known, 2, 0.75)) or ", ".join(sorted(known))
        raise InputError(f"{FILE}: [{table}] has {key!r}; expected {expected}")


def _checked(key: str, value: Any, command: Any) -> Any:
    """Values go in as text, so they are read and refused exactly as on the command line."""
    parameter = _options(command)[key]
    values = value if isinstance(value, list) and parameter.multiple else [value]
    if not all(isinstance(each, str | int | float) for each in values):
        raise InputError(f"{FILE}: {key} is {value!r}; expected a string or a number")
    texts = [str(each) for each in values]
    default = texts if parameter.multiple else texts[0]
    try:
        command.make_context(command.name, [], default_map={parameter.name: default})
    except typer.BadParameter as error:
        if error.param is parameter:  # and not an argument that this trial left out
            raise InputError(f"{FILE}: {key} is {value!r}: {error.message}") from error
    return default
