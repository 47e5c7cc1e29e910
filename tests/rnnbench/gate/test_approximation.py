import shutil
from pathlib import Path

from rnnbench.exit_codes import ExitCode
from rnnbench.gate import verdict
from rnnbench.results.records import Loss
from support.user_repository import UserRepository

EXAMPLE = Path(__file__).parents[3] / "examples" / "fast_gru"


def test_a_larger_declared_error_fails_the_gate_unless_it_is_accepted(tmp_path):
    user = UserRepository(tmp_path)
    shutil.copytree(EXAMPLE, user.root, dirs_exist_ok=True)
    user.commit({})
    wrapper = (EXAMPLE / "fast_gru.py").read_text()
    user.write({"fast_gru.py": wrapper.replace("error = 1e-4", "error = 2e-4")})
    done = user.gate("--max-size", "500", "--floor", "90", "--error-rate", "20", "--budget", "1")
    assert done.returncode == ExitCode.WRONG, done.stdout + done.stderr
    assert "activation_error is 0.0002, and was 0.0001" in done.stdout
    record = user.record()
    assert [each.loss for each in record.regressions] == [Loss.APPROXIMATION]
    for word, code in (("suite", ExitCode.WRONG), ("activation_error", ExitCode.OK)):
        (accepted,) = verdict.with_acceptances(record, [f"{word} it is faster"]).regressions
        assert verdict.code_of(accepted) is code
