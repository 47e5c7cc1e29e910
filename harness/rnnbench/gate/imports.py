"""The files of a checkout of rnnbench that say what passes, found by following imports."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from rnnops.registry import BUILT_IN

SOURCE_ROOTS = ("harness", "impls")
CONFORMANCE, GATE = "rnnbench.conformance", "rnnbench.commands.gate"
_ORACLE = "rnnops.reference"
# The harness names these only to judge them.
_KERNELS = {target.partition(":")[0] for target in BUILT_IN.values()} - {_ORACLE}
# A module may also be named in a string: "rnnbench.timing.in_worker:prepare", "formats.onnx".
_NAMED = re.compile(r"(\w+(?:\.\w+)*)(?::\w*)?")


def files_behind(tree: Path, start: str) -> set[str]:
    """All that this module imports, sooner or later, and the data files beside those modules.

    The kernels are left out, but for what the oracle itself takes from them.
    """
    checkout = _Checkout(tree)
    modules = _reached(
        [start], lambda name: (each for each in checkout.imports(name) if not _is_kernel(each))
    )
    oracle = [name for name in modules if _is_within(name, _ORACLE)]
    modules |= _reached(oracle, lambda name: checkout.imports(name, lazy_too=name in oracle))
    files = {file for name in modules if (file := checkout.file_of(name))}
    data = {each for directory in {file.parent for file in files} for each in _data_in(directory)}
    return {str(file.relative_to(tree)) for file in files | data}


class _Checkout:
    def __init__(self, tree: Path) -> None:
        self._tree = tree
        self.file_of = cache(self._file_of)

    def _file_of(self, module: str) -> Path | None:
        stems = (self._tree.joinpath(root, *module.split(".")) for root in SOURCE_ROOTS)
        files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
        return next(filter(Path.is_file, files), None)

    def imports(self, module: str, lazy_too: bool = True) -> Iterator[str]:
        if not (file := self.file_of(module)):
            return
        package = module if file.name == "__init__.py" else module.rpartition(".")[0]
        names = [module.rpartition(".")[0]]
        try:
            code = ast.parse(text := file.read_bytes())
            prefixes = ["", f"{package}."] if b"import_module(f" in text else [""]
            for node in ast.walk(code) if lazy_too else _eager_nodes(code):
                names += _names_in(node, package, prefixes if lazy_too else [])
        except (SyntaxError, ValueError, ImportError):
            pass  # it cannot be imported, so it imports nothing; the file itself still counts
        yield from (name for name in names if 0 < len(name) < 200 and self.file_of(name))


def _names_in(node: ast.AST, package: str, prefixes: list[str]) -> list[str]:
    """A string may name a module after any of the `prefixes`."""
    match node:
        case ast.Import(names):
            return [each.name for each in names]
        case ast.ImportFrom(module, names, level):
            source = resolve_name("." * level + (module or ""), package)
            return [source, *(f"{source}.{each.name}" for each in names)]
        case ast.Constant(str(text)) if named := _NAMED.fullmatch(text):
            return [prefix + named[1] for prefix in prefixes]
    return []


def _eager_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Those that run when the module is imported."""
    for child in ast.iter_child_nodes(node):
        for_types = isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"
        if not for_types and not isinstance(child, ast.FunctionDef):
            yield child
            yield from _eager_nodes(child)


def _reached(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found, waiting = set(), list(start)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += neighbours(name)
    return found


def _data_in(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        if not path.is_dir():
            yield from [path] * (path.suffix not in (".py", ".md"))
        elif not (path / "__init__.py").exists() and path.name != "__pycache__":
            yield from (each for each in path.rglob("*") if each.is_file())


def _is_kernel(module: str) -> bool:
    return any(_is_within(module, package) for package in _KERNELS)


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")
