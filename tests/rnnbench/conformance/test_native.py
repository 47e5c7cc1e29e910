"""The fused CPU kernels through the plug-in. The variants' sessions add the large cases."""

import pytest


@pytest.mark.conformance(max_size=200_000, where=lambda case: case.cell_steps <= 40)
def test_native_conforms(assert_conforms):
    assert assert_conforms("native").judged > 0
