"""What is asked of an implementation: cases, workloads, their tokens and their arrays."""
