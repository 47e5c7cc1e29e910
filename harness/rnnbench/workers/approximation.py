"""The error that an implementation declares for its activations, as a worker reads it."""

from rnnops import Implementation


def declared_error(implementation: Implementation) -> float:
    if not hasattr(implementation, "activation_error"):
        return 0.0
    from rnnops.implementation import activation_error_of  # a gate's base may have none

    return activation_error_of(implementation)
