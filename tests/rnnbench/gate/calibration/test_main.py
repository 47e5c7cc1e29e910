from collections import Counter

import pytest

from rnnbench.gate.calibration import __main__ as calibration
from rnnbench.gate.calibration.trials import GATE, LIMITS, WORKLOADS, TrialResult


def test_a_stopped_session_goes_on_and_counts_only_the_planted_workload(
    tmp_path, monkeypatch, capsys
):
    calls = []

    def run_trial(trial):
        calls.append(trial.name)
        if len(calls) == 30:
            raise KeyboardInterrupt
        return TrialResult(dict.fromkeys([GATE, *LIMITS], WORKLOADS[:1]), False, 1.0)

    monkeypatch.setattr(calibration, "run_trial", run_trial)
    with pytest.raises(KeyboardInterrupt):
        calibration.main(tmp_path / "state.json", only=":")
    calibration.main(tmp_path / "state.json", only=":")
    assert [name for name, count in Counter(calls).items() if count > 1] == [calls[29]]
    assert "gate 50 of 50 50 of 50 7 of 20 7 of 20" in " ".join(capsys.readouterr().out.split())
