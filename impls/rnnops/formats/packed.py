"""The layers that `quantize_dynamic` makes, as the float weights that theirs stand for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from rnnops.formats.pickles import Pickled
from rnnops.formats.reading import UnreadableLayerError
from rnnops.formats.tensors import PACKED, Opener, Tensor, as_tensor
from rnnops.formats.torch import parameter_name

WAYS = ("forward", "bidirectional")
# For every quantised layer whose tensors do not tell, or for each by its name.
Ways: TypeAlias = str | Mapping[str, str] | None
Fields: TypeAlias = dict[str, Tensor]  # one direction of one layer, by the names of `Weights`


def unpacked(leaves: dict[str, Any], direction: Ways, opened: Opener) -> dict[str, Any]:
    """The same leaves, with the names and tensors of torch.nn's layers for the packed ones."""
    plain: dict[str, Any] = {}
    packed: dict[str, dict[str, Any]] = defaultdict(dict)  # by prefix, then by number or side
    for name, value in leaves.items():
        if found := PACKED.search(name):
            packed[name[: found.start()]][found[1] or found[2]] = value
        else:
            plain[name] = value
    for start, parts in packed.items():
        chosen = direction.get(start.rstrip(".")) if isinstance(direction, Mapping) else direction
        if isinstance(stored := plain.get(f"{start}bidirectional"), bool):  # in a whole module
            chosen = "bidirectional" if stored else "forward"
        try:
            own = _parameters(parts, chosen, opened)
        except UnreadableLayerError as error:
            own = dict.fromkeys(("weight_ih", "weight_hh"), Tensor.refused(str(error)))
        plain |= {start + name: tensor for name, tensor in own.items()}
    return plain


def _parameters(parts: dict[str, Any], direction: str | None, opened: Opener) -> Fields:
    try:
        if parts.keys() & {"ih", "hh"}:
            return _fields((parts["ih"], parts["hh"]), opened)
        passes = []
        for number in range(len(parts)):
            kind, *_, products = _state(parts[str(number)])
            if kind not in ("quantized_dynamic", "quantized_fp16"):
                raise ValueError(kind)
            passes.append(_fields(opened(products), opened))
        directions = _directions(passes, direction)
    except UnreadableLayerError:
        raise
    except (ValueError, TypeError, LookupError):
        raise UnreadableLayerError(
            "its quantised weights are incomplete, or not packed as quantize_dynamic packs them"
        ) from None
    return {
        parameter_name(field, *divmod(number, directions)): tensor
        for number, fields in enumerate(passes)
        for field, tensor in fields.items()
    }


def _fields(products: Sequence[Any], opened: Opener) -> Fields:
    """From the packed product of the input, and that of the state."""
    return {
        f"{stem}_{side}": as_tensor(f"{stem}_{side}", opened(value))
        for side, product in zip(("ih", "hh"), products, strict=True)
        for stem, value in zip(("weight", "bias"), _state(product), strict=True)
        if value is not None or stem == "weight"
    }


def _state(packed: Any) -> Any:
    """That of a ScriptObject, live or pickled. Outside TorchScript its class's name follows it."""
    state = packed.state if isinstance(packed, Pickled) else packed.__getstate__()
    return state[0] if isinstance(state[-1], str) else state


def _directions(passes: Sequence[Fields], chosen: str | None) -> int:
    """The passes are only numbered, so their widths must show how they are stacked."""
    widths = [(each["weight_ih"].shape or ())[1] for each in passes]
    hidden = (passes[0]["weight_hh"].shape or ())[1]
    fitting = [
        count
        for count in (1, 2)
        if not len(widths) % count
        and widths == [widths[0]] * count + [count * hidden] * (len(widths) - count)
    ]
    if len(fitting) < 2:
        return fitting[0]
    if chosen is None:
        raise UnreadableLayerError(
            "it is quantised, and its tensors do not say whether it has two layers or two "
            'directions. Give direction="forward" or "bidirectional" (on the command line, '
            "--direction)"
        )
    return 2 if chosen == "bidirectional" else 1
