"""Whether there is the memory and the time to check a workload."""

from rnnbench.problems.shapes import why_too_large
from rnnbench.problems.workloads import Workload
from rnnops.resources import memory_bytes

_SLOW_RATE = 10e9  # operations a second of a slow peer, over the calls that one check makes
_ALWAYS_TRIED = 60.0  # seconds at that rate, so that a strict timeout drops no ordinary workload


def bytes_to_check(workload: Workload) -> int:
    """An estimate: the float64 reference was measured, and a few workers' copies are added."""
    per_weight, per_activation = (150, 130) if workload.training else (100, 60)
    shape = workload.shape
    activations = shape.activations(workload.steps, workload.batch)
    return per_weight * shape.weights + per_activation * activations


def why_no_room(workload: Workload, timeout: float) -> str | None:
    if reason := why_too_large(workload.shape, workload.steps, workload.batch):
        return f"it {reason}"
    if (needed := bytes_to_check(workload) / 1e9) > (there := memory_bytes() / 1e9):
        return f"its check needs about {needed:.1f} GB of memory, and there are {there:.1f}"
    if (seconds := workload.operations(seed=0) / _SLOW_RATE) > max(timeout, _ALWAYS_TRIED):
        return f"its check could be taken for a hang; it runs with --timeout {seconds + 1:.0f}"
    return None
