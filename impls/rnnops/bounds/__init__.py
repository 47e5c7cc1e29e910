"""Expected values with error bounds, derived from the reference's own sensitivity to rounding.

The float64 reference runs once exactly and a few times with noise the size of the precision's
rounding. A bound is a multiple of the largest deviation. Where that exceeds the precision's cap,
or rounding could cross a jump in an activation or its slope, the bound is infinite: those values
are not judged, except that they may not be NaN unless the precision's range is outgrown.
"""

from rnnops.bounds.derivation import Upstream, expect
from rnnops.bounds.expectation import Expectation, Judgement

__all__ = ["Expectation", "Judgement", "Upstream", "expect"]
