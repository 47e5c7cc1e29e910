"""Darknet's .cfg and .weights files, as pjreddie's original and AlexeyAB's fork read them."""

from rnnops.errors import InputError
from rnnops.formats.darknet.cfg import read_sections
from rnnops.formats.darknet.dialects import DIALECTS
from rnnops.formats.darknet.sections import plan_sections
from rnnops.formats.darknet.weights import read_blocks
from rnnops.formats.reading import PathLike, reading
from rnnops.network import Network

__all__ = ["DIALECTS", "load_darknet"]


def load_darknet(cfg: PathLike, weights: PathLike, dialect: str | None = None) -> Network:
    """The network, with its batch normalisation folded into the weights.

    `dialect` must be given: it is "pjreddie" or "alexeyab", whichever program saved the weights.
    """
    if not isinstance(dialect, str) or dialect not in DIALECTS:
        raise InputError(
            f"dialect is {dialect!r}; expected {' or '.join(DIALECTS)}, whichever Darknet saved "
            "the weights. The files do not tell, and the wrong one gives wrong numbers"
        )
    with reading(cfg, "cfg") as path:
        plans = plan_sections(read_sections(path), DIALECTS[dialect])
    with reading(weights, "weights") as path:
        wanted = [block for plan in plans for block in plan.blocks]
        blocks = iter(read_blocks(path, wanted, DIALECTS[dialect]))
    return Network(
        tuple(layer for plan in plans for layer in plan.build(*(next(blocks) for _ in plan.blocks)))
    )
