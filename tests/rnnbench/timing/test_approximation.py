from rnnbench.problems.workloads import parse
from rnnbench.results.outcomes import Outcome
from rnnbench.timing.checking import Table
from rnnbench.timing.plan import Effort, Runner, Task
from rnnbench.timing.scheduler import stages
from rnnbench.workers.worker import Contestant


def test_each_runner_is_checked_and_timed_under_its_own_declaration():
    specs = ("support.approximate:DECLARED", "support.approximate:UNDECLARED", "reference")
    runners = [Runner(Contestant(each), 1) for each in specs]
    tasks = [Task(parse(t), "float32") for t in ("gru-t3-n2-i3-h4", "lstm-t1-n2-i3-h4-stream")]
    table = Table()
    list(stages(runners, tasks, Effort(1, seconds=0, threads=1), table))
    for task in tasks:
        found = [table[task, runner] for runner in runners]
        assert [(each.outcome, each.activation_error, bool(each.samples)) for each in found] == [
            (Outcome.PASSED, 3e-4, True),
            (Outcome.WRONG, 0, False),
            (Outcome.PASSED, 0, True),
        ]
