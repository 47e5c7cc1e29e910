import pytest

from rnnbench.results import Role
from rnnbench.timing.plan import thread_counts


@pytest.mark.parametrize(
    ("ceiling", "counts"), [(1, [1]), (2, [1, 2]), (6, [1, 2, 4, 6]), (8, [1, 2, 4, 8])]
)
def test_only_a_peer_is_tried_below_the_ceiling(ceiling, counts):
    assert thread_counts(Role.PEER, "cpu", ceiling) == counts
    assert thread_counts(Role.OWN, "cpu", ceiling) == [ceiling]
    assert thread_counts(Role.PEER, "cuda", ceiling) == [None]


def test_everyone_is_timed_under_a_lower_ceiling_that_is_asked_for():
    assert thread_counts(Role.OWN, "cpu", 8, [8, 3]) == [3, 8]
    assert thread_counts(Role.PEER, "cpu", 8, [8, 3]) == [1, 2, 3, 4, 8]
