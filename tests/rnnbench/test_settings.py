import pytest
import typer

from rnnbench import settings
from rnnbench.cli import app
from rnnops import InputError

COMMANDS = typer.main.get_command(app).commands


@pytest.fixture
def defaults(tmp_path):
    def read(text, command="bench"):
        path = tmp_path / "pyproject.toml"
        path.write_bytes(text.encode())
        return settings.defaults_for(command, COMMANDS, settings.read(path))

    return read


def test_a_commands_table_overrides_the_common_one(defaults):
    text = (
        '\ufeff[tool.rnnbench] # ours\r\nimpl = "mine:K"\r\nseed = 1\r\nmax-size = 9\r\n\r\n'
        '[tool.rnnbench.bench]\r\nseed = 2\r\nsuite = ["latency"]\r\n'
    )
    assert defaults(text) == {"impl": ["mine:K"], "seed": "2", "suite": ["latency"]}
    assert defaults(text, "conform") == {"impl": ["mine:K"], "seed": "1", "max_size": "9"}


def test_shapes_to_time_do_not_take_the_place_of_the_conformance_suite(defaults):
    text = '[tool.rnnbench]\nshape = "gru-t3-n2-i3-h4"\nsteps = 5\n'
    assert defaults(text, "conform") == {}
    text += '[tool.rnnbench.conform]\nshape = "gru-t1-n1-i3-h4"\n'
    assert defaults(text, "conform") == {"shape": ["gru-t1-n1-i3-h4"]}


def test_a_project_without_settings_has_none(defaults):
    assert defaults("[project]\nname = 'x'") == {}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("thread = 2", "has 'thread'; expected .*threads"),
        ("max_size = 2", "has 'max_size'; expected max-size$"),
        ("threads = 0", "threads is 0"),
        ("threads = 1.5", "threads is 1.5"),
        ("seed = [1]", "expected a string or a number"),
        ("out = 'x'", "belongs in a command's table"),
        ("bench = {junit = 'x'}", r"tool.rnnbench.bench\] has 'junit'"),
        ("benchmark = {seed = 1}", "has 'benchmark'"),
        ("threads = ", "cannot be read.*line 2"),
    ],
)
def test_a_bad_setting_is_named(defaults, line, cause):
    with pytest.raises(InputError, match=cause):
        defaults(f"[tool.rnnbench]\n{line}\n")
