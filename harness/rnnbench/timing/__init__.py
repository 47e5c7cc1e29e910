"""How fast: the workloads, the timed call, the scheduler and the statistics."""
