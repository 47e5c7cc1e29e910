import sys
from concurrent.futures import ThreadPoolExecutor

from rnnbench.progress import track


def test_a_log_gets_plain_lines(capsys):
    assert list(track("abc", "timing", 3)) == ["a", "b", "c"]
    captured = capsys.readouterr()
    first, last = captured.err.splitlines()
    assert (captured.out, first) == ("", "timing: 0/3")
    assert last.startswith("timing: 3/3 in ")


def test_a_terminal_gets_a_bar_with_the_description_as_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert list(track("abc", "[/mine]", 3)) == ["a", "b", "c"]
    shown = capsys.readouterr().err
    assert "[/mine]" in shown
    assert "100%" in shown


def test_another_thread_leaves_the_terminal_as_it_is(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: list(track("abc", "checking", 3))).result()
    assert capsys.readouterr().err.startswith("checking: 0/3\n")
