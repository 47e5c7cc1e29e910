"""The examples in the library's pages, run as they stand."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("page", "extra"), [("library.md", "numpy"), ("formats.md", "torch"), ("pytorch.md", "torch")]
)
def test_the_examples_run(page, extra, tmp_path, monkeypatch):
    pytest.importorskip(extra)
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert examples
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples), page, "exec"), {})
