import pytest

from rnnbench.text import inert, one_line, without_credentials


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("std::vector<a> [bold]größe[/] a::b", "std::vector<a> [bold]größe[/] a::b"),
        ("a\r\n\t::error::b", "a\n    \\::error::b"),
        ("a\r::stop-commands::b", "a?::stop-commands::b"),
        ("a ##[error]b ##vso[task.complete]", "a ##\\[error]b ##\\vso[task.complete]"),
        ("\x1b[2J\x9b\u202e\u2028\udc80", "?[2J????"),
    ],
)
def test_text_steers_no_terminal_and_no_runner(text, shown):
    assert inert(text) == inert(shown) == shown


def test_one_line_cannot_forge_another():
    assert one_line("\n::error a\nverdict: ok") == "\\::error a verdict: ok"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("to 'https://me:p@s/s@host/a.git/': 403", "to 'https://***@host/a.git/': 403"),
        ("no such host: ss@host", "no such host: ***@host"),
        ("at 'https://host/a?token=secret'", "at 'https://host/a?***'"),
        ("origin, or /srv/a.git?", "origin, or /srv/a.git?"),
    ],
)
def test_credentials_are_left_out(text, shown):
    assert without_credentials(text) == shown
