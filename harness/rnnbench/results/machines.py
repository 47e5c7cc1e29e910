"""Which runs are of one machine, and what to call it.

A run says what its processor is. One from release 0.3.0 or before does not, and is known by the
vector width and the cache capacities among its limits. Their rates drift, so they tell nothing.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from rnnbench.results.records import Run

_VECTORS = {"avx512f": ("AVX-512", 512), "avx2": ("AVX2", 256)}  # the widest first
_NARROWEST_BITS = 128
_ARM_VENDORS = {
    "0x41": "Arm",
    "0x46": "Fujitsu",
    "0x4e": "NVIDIA",
    "0x61": "Apple",
    "0xc0": "Ampere",
}


class Capacity(NamedTuple):
    """Of the caches of one level that so many threads can use."""

    level: str
    threads: int
    size: int


class Outline(NamedTuple):
    """What every release has recorded, and the user's own name for the machine."""

    name: str
    gpus: tuple[str, ...]
    cpu: str
    cpus: int
    architecture: str


@dataclass(frozen=True, order=True)
class Identity:
    """All that one run says about what its machine is."""

    outline: Outline
    model: tuple[str, ...] = ()  # vendor, family and model
    instruction_sets: tuple[str, ...] = ()
    vector_bits: int = 0
    capacities: tuple[Capacity, ...] = ()
    only_its_gpu_matters: bool = False

    @property
    def is_known(self) -> bool:
        """If not, two runs with this identity may be of different machines."""
        return bool(self.vector_bits) or self.only_its_gpu_matters


def identity_of(run: Run) -> Identity:
    machine = run.machine
    gpus = sorted({each.details["gpu"] for each in run.entrants if "gpu" in each.details})
    outline = Outline(machine.name, tuple(gpus), machine.cpu, machine.cpus, machine.architecture)
    if processor := machine.processor:
        return Identity(
            outline,
            (processor.vendor, processor.family, processor.model),
            processor.instruction_sets,
            _widest_vectors(processor.instruction_sets)[1],
            tuple(Capacity(level, 1, size) for level, size in sorted(processor.caches.items())),
        )
    if run.limits:
        caches = {Capacity(e.name, e.threads, e.capacity) for e in run.limits if e.capacity}
        bits = max(each.vector_bits for each in run.limits)
        return Identity(outline, vector_bits=bits, capacities=tuple(sorted(caches)))
    on_cpu = any(each.decides and each.device == "cpu" for each in run.entrants)
    return Identity(outline, only_its_gpu_matters=bool(gpus) and not on_cpu)


def titles(identities: Iterable[Identity]) -> dict[Identity, str]:
    """Two identities get the same title exactly if they count as one machine."""
    machines = _machines(set(identities))
    uses = Counter(_title(first) for first, *_ in machines)
    return {
        each: _title(own[0]) + f"; {details(own[0])}" * (uses[_title(own[0])] > 1)
        for own in machines
        for each in own
    }


def details(identity: Identity) -> str:
    """What its title leaves out."""
    caches = [
        f"{level} {size // 1024:,} KiB" + f" for {threads} threads" * (threads > 1)
        for level, threads, size in identity.capacities
    ]
    vendor = identity.model[:1]
    return ", ".join(filter(None, [*vendor, *caches, " ".join(identity.instruction_sets)]))


def _machines(identities: set[Identity]) -> list[list[Identity]]:
    """Old runs join each other, and then a described machine, if just one fits."""
    old: list[list[Identity]] = []
    for each in sorted(identities, key=lambda each: (-len(each.capacities), each)):
        if not each.model and not _joins([each], old):
            old.append([each])
    described = [[each] for each in sorted(identities) if each.model]
    alone = [own for own in old if not _joins(own, described)]
    return [*described, *alone]


def _joins(newcomers: list[Identity], machines: list[list[Identity]]) -> bool:
    fitting = [own for own in machines if all(_agree(*pair) for pair in product(own, newcomers))]
    if len(fitting) == 1:
        fitting[0].extend(newcomers)
    return len(fitting) == 1


def _agree(one: Identity, other: Identity) -> bool:
    if one.outline != other.outline or not one.vector_bits == other.vector_bits > 0:
        return False
    if {each.level for each in one.capacities} != {each.level for each in other.capacities}:
        return False
    pairs = [(a, b) for a, b in product(one.capacities, other.capacities) if a.level == b.level]
    return all(_may_be_the_same_caches(*pair) for pair in pairs)


def _may_be_the_same_caches(one: Capacity, other: Capacity) -> bool:
    """Each thread brings another cache of the same size, until all of them are in use."""
    few, many = sorted((one, other))
    caches_in_use, rest = divmod(many.size * few.threads, few.size)
    return not rest and few.threads <= caches_in_use <= many.threads


def _title(identity: Identity) -> str:
    name, gpus, cpu, cpus, architecture = identity.outline
    if not identity.model:
        kind = f"{identity.vector_bits}-bit vectors" if identity.vector_bits else "not identified"
        cpu += f" ({kind})" * (not identity.only_its_gpu_matters)
    elif architecture == "aarch64":
        vendor, _, part = identity.model
        cpu = f"{_ARM_VENDORS.get(vendor, cpu)} (part {part})"
    else:
        cpu += " (family {1} model {2})".format(*identity.model)
    vectors, _ = _widest_vectors(identity.instruction_sets)
    parts = [*gpus, cpu, vectors, f"{cpus} CPU{'s' * (cpus != 1)}", architecture]
    return f"{name}: " * bool(name) + ", ".join(filter(None, parts))


def _widest_vectors(instruction_sets: tuple[str, ...]) -> tuple[str, int]:
    found = (vectors for flag, vectors in _VECTORS.items() if flag in instruction_sets)
    return next(found, ("", _NARROWEST_BITS))
