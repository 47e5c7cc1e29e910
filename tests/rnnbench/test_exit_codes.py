from rnnbench.exit_codes import ExitCode, worst


def test_the_first_code_that_applies_wins():
    order = [2, 1, 4, 3, 5, 0]
    for start, expected in enumerate(order):
        assert worst(map(ExitCode, reversed(order[start:]))) == expected
    assert worst([]) == ExitCode.OK
