from rnnbench.conformance import Case, Outcome, judge_case, run_suite
from rnnbench.workers.worker import Contestant
from support import planted

TOKEN = "gru-t3n1i5h4-guarded"


def test_a_load_past_the_end_of_an_array_is_wrong():
    cases = [Case.parse(each) for each in ("gru-t3n1i5h4", TOKEN)]
    plain, guarded = run_suite(
        [Contestant("support.planted:whole_vectors")], cases=cases, diagnose=False
    )
    assert (plain.outcome, guarded.outcome) == (Outcome.PASSED, Outcome.WRONG)
    assert "outside an array" in guarded.diagnosis


def test_no_page_is_guarded_in_the_callers_own_process():
    assert judge_case(TOKEN, planted.whole_vectors).outcome is Outcome.UNSUPPORTED


def test_a_kernel_that_takes_x_for_time_major_in_memory_is_wrong():
    def fault(run):
        return lambda x, *others: run(x.ravel(order="K").reshape(x.shape), *others)

    result = judge_case("gru-t3n2i5h4-batchfirst", planted.Planted(fault))
    assert result.diagnosis == "wrong only with the batch first"
