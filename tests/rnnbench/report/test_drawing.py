from itertools import pairwise

import pytest

from rnnbench.report import drawing


@pytest.mark.parametrize("most", [1.6, 2.6, 5, 30])
def test_the_labels_of_a_narrow_ratio_axis_stay_apart(most):
    with drawing.style():
        figure, axes = drawing.rows(["A model's recurrent layers"], right=46)
        axes.plot([1.1, most], [0, 0])
        drawing.ratio_axis(axes.xaxis, "")
        figure.draw_without_rendering()
    boxes = [each.get_window_extent() for each in axes.get_xticklabels()]
    assert len(boxes) > 1
    assert all(left.x1 + 2 < right.x0 for left, right in pairwise(boxes))
