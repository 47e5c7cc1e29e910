"""The judge: conformance, timing and reports for recurrent-network implementations."""

__version__ = "0.5.0"
