import signal

import pytest

from rnnbench.interrupts import always_concluded


def test_a_second_signal_does_not_cut_the_conclusion_short():
    seen, before = [], signal.getsignal(signal.SIGTERM)

    def conclude(partial):
        signal.raise_signal(signal.SIGTERM)
        seen.append(partial)

    with pytest.raises(SystemExit, match="143"), always_concluded(conclude):
        signal.raise_signal(signal.SIGTERM)
    with always_concluded(conclude):
        pass
    assert seen == [True, False]
    assert signal.getsignal(signal.SIGTERM) is before


def test_nohup_is_respected():
    seen, before = [], signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with always_concluded(seen.append):
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert seen == [False]
