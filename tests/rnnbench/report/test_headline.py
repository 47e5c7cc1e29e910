import re

import pytest

from rnnbench.report import headline
from rnnbench.report.archive import of_runs
from support.sample_runs import run_of, timed

TOKEN = "lstm-t9-n2-i8-h8"
WIDE = timed("native", TOKEN, 2), timed("torch", TOKEN, 4)


def test_the_headline_uses_the_first_screens_words():
    texts = " ".join(re.findall("<!-- (.*?) -->", headline.draw(of_runs([run_of(*WIDE)]))))
    assert "Small batches (2 rows)" in texts
    assert "Speed-up of our CPU kernel in float32, over PyTorch." in texts


def test_a_bar_is_the_first_screens_figure_where_a_peer_is_faster_in_float32():
    narrow = (timed(*e, precision="int8") for e in (("native", TOKEN, 1), ("torch", TOKEN, 40)))
    (chapter,) = of_runs([run_of(*WIDE, *narrow)])
    means = [board.ranking.means[name].speedup for _, board, name in headline.bars(chapter.boards)]
    assert means == pytest.approx([2, 4])
