"""Where version 0.3.0 kept the bounds. The gate runs one version's workers over another's library,
so workers import them from here."""

from rnnops.bounds import Expectation, Judgement, Upstream, expect

__all__ = ["Expectation", "Judgement", "Upstream", "expect"]
