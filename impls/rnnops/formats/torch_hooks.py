"""The weights that a live PyTorch module would use in its next call."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rnnops.errors import InputError, import_extra

_KNOWN_CODE = ("torch.nn.modules.", "rnnops.")
_IF_HARMLESS = "If it leaves the results as they are, "
_USE_PLAIN = "load the weights into torch.nn's own class, and pass that"


def weights_in_use(module: Any, names: Iterable[str]) -> dict[str, Any]:
    """Refuses a module that runs code whose effect is unknown. The module is left as it is."""
    for method in ("forward", "__call__"):
        code = getattr(module, method)
        if not str(getattr(code, "__module__", "")).startswith(_KNOWN_CODE):
            raise InputError(
                f"module is a {type(module).__name__} with a {method} of its own, which may "
                f"compute anything. {_IF_HARMLESS}{_USE_PLAIN}"
            )
    if hooks := list(module._forward_hooks.values()):
        raise _unknown(hooks[0])
    refreshed = _Refreshed(module, dict(map(_refresher, module._forward_pre_hooks.values())))
    return {name: getattr(refreshed, name) for name in names}


class _Refreshed:
    """A module's tensors. Pruning and the older normalisations remake theirs only in a call."""

    def __init__(self, module: Any, refreshers: dict[str, Callable[[Any], Any]]) -> None:
        self._module, self._refreshers = module, refreshers

    def __getattr__(self, name: str) -> Any:
        if name in self._refreshers:
            return self._refreshers[name](self)
        if name in vars(self._module):  # neither a parameter nor a buffer
            raise InputError(
                f"{name} is no parameter: other code sets it, as a wrapper that drops weights "
                f"does, so it may be out of date. Instead, {_USE_PLAIN}"
            )
        return getattr(self._module, name)


def _refresher(hook: Any) -> tuple[str, Callable[[Any], Any]]:
    """The name of the tensor that the hook sets, and how it is computed from the module."""

    def is_a(module: str, kind: str) -> bool:
        return isinstance(hook, getattr(import_extra(f"torch.nn.utils.{module}", "torch"), kind))

    if is_a("prune", "BasePruningMethod"):
        return hook._tensor_name, hook.apply_mask
    if is_a("weight_norm", "WeightNorm"):
        return hook.name, hook.compute_weight
    if is_a("spectral_norm", "SpectralNorm"):  # as in evaluation
        return hook.name, partial(hook.compute_weight, do_power_iteration=False)
    raise _unknown(hook)


def _unknown(hook: Any) -> InputError:
    name = getattr(hook, "__name__", type(hook).__name__)
    return InputError(
        f"module has the forward hook {name}, which may compute anything. "
        f"{_IF_HARMLESS}remove it first, or call rnnops.from_state_dict(module.state_dict())"
    )
