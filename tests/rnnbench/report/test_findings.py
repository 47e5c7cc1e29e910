import shlex

from rnnbench.report.findings import findings, omissions
from rnnbench.results.outcomes import Outcome
from support.sample_runs import full_run, run_of, untimed


def test_faults_that_decide_come_before_the_peers_findings():
    wrong = [untimed("native", token, Outcome.WRONG, "y differs") for token in ("a", "b")]
    ours, *theirs = findings([full_run(), run_of(*wrong, settings={"seed": 7})])
    assert (ours.decides, ours.extent) == (True, "2 workloads")
    assert ours.replay == "rnnbench bench --impl native --shape a --threads 2 --seed 7"
    assert not any(each.decides for each in theirs)
    assert theirs[0].replay.splitlines() == [
        "# needs peepholes",
        "rnnbench conform --impl onnxruntime --case lstm-t2n1i2h2-peep",
    ]


def test_a_models_name_stays_one_word_in_its_replay_command():
    (finding,) = findings([run_of(untimed("native", "my $(model).onnx:rnn:t1-n1", Outcome.WRONG))])
    assert shlex.split(finding.replay)[4:6] == ["--model", "my $(model).onnx"]


def test_everything_left_out_has_its_reason():
    assert {each.what: each.why for each in omissions([full_run(), full_run()])} == {
        "clang": "no clang++; install clang",
        "batched": "there was no time",
        "onnxruntime on train in float32": "no backward pass",
    }
