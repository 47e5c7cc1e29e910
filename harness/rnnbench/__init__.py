"""The judge: conformance, timing and reports for recurrent-network implementations."""
