"""The gate measured: how often it cries wolf, and how often it catches a planted slowdown."""
