from dataclasses import replace

from rnnbench.report import headline
from rnnbench.report.archive import of_runs
from rnnbench.report.tables import tables
from rnnbench.report.terminal import print_results
from rnnbench.results.pytest_format import pytest_benchmark_sections
from support.pages import index_of
from support.sample_runs import full_run

WORDS = "activations off by up to 0.0003"


def test_a_declared_error_stands_beside_the_results_in_every_report(capsys):
    def declaring(results):
        return tuple(
            replace(each, activation_error=3e-4 * (each.implementation == "native"))
            for each in results
        )

    run = full_run()
    run = replace(run, gate=None, conformance=declaring(run.conformance))
    run = replace(run, measurements=declaring(run.measurements))
    text = index_of(run).text
    assert f"native declares {WORDS}" in text
    assert f"native {WORDS}" in text
    assert WORDS in headline.draw(of_runs([run]))
    for name in ("timings.csv", "conformance.csv"):
        assert ",0.0003\r\n" in tables(of_runs([run]))[name]
    print_results([run])
    assert f"({WORDS})" in capsys.readouterr().out
    benchmarks = pytest_benchmark_sections([run])["benchmarks"]
    assert {each["extra_info"]["activation_error"] for each in benchmarks} == {0, 3e-4}
