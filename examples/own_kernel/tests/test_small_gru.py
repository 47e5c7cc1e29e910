import pytest
from small_gru import SmallGRU


@pytest.mark.conformance(where=lambda case: case.cell == "gru")
def test_conformance(assert_conforms):
    assert_conforms(SmallGRU())
