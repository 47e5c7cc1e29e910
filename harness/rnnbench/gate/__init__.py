"""The gate: the working tree (head) against a commit (base)."""
