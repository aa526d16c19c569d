"""What is to be estimated in a model or an exponential family, and what its structure rules out."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hmmident.algebra.expressions import Expression
from hmmident.errors import HmmidentError
from hmmident.io import convert
from hmmident.local.likelihood.chart import Chart, Triples
from hmmident.local.likelihood.data import Sample
from hmmident.models import Cohorts, Model
from hmmident.models.chain import Chain

_LEAST_ENTRY = 1e-250
"""Beyond this a member of a family is about to lose entries to underflow, and with them its derivatives."""


class FamilyChart(Chart):
    """The entries of an exponential family's members as functions of ``theta``."""

    def __init__(self, family: Any) -> None:
        super().__init__(family.base.floating().at().freed(known_initial=True))
        self.family, self.names, self.is_affine = family, tuple(family.names), False

    @property
    def cost(self) -> float:
        return 2e6 + 100 * self.size * len(self.names)

    def _evaluated(self, point: np.ndarray) -> np.ndarray:
        entries = self.constants.copy()
        try:
            for key, block in self.family.entries(point).items():
                entries[self.slices[key]] = block.ravel()
        except HmmidentError:
            entries[:] = np.nan
        return entries if entries[self.unknown].min(initial=1) > _LEAST_ENTRY else entries * np.nan

    def _differentiated(self, point: np.ndarray) -> Triples:
        dense = np.zeros((self.size, len(self.names)))
        for key, block in self.family.jacobian(point).items():
            dense[self.slices[key]] = block.reshape(dense[self.slices[key]].shape)
        rows, columns = np.nonzero(dense * self.is_unknown[:, None])
        return rows, columns, dense[rows, columns]

    def pull(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        moving = (block for block in self.model.blocks if block.name != "initial")
        return self.family.pull_back(point, {block.name: gradient[self.places(block)] for block in moving})

    def model_at(self, point: np.ndarray) -> Model:
        return self.family.model(point)

    @property
    def given(self) -> np.ndarray:
        return np.zeros(len(self.names))

    @cached_property
    def plain(self) -> Chart | None:
        """The chart of the entries, if the family holds every model with its base's zeros. It is far cheaper."""
        chart = Chart(self.model, numeric=True)
        return chart if len(chart.names) == len(self.names) and not self.family.redundant else None

    @cached_property
    def rank(self) -> int:
        """The number of visible directions at almost every member. A user's own generators may have fewer."""
        family = self.family
        if family.redundant and family.singular:
            return min(family.dimension, family.generic_dimension)
        return family.dimension - len(family.redundant)

    @cached_property
    def free_rows(self) -> Triples:
        return (none := np.zeros(0, dtype=int)), none, none

    @cached_property
    def remainders(self) -> dict[str, int]:
        return {}


def chart_of(source: Any, known_initial: bool = False) -> Chart:
    """The chart of a family, of a model's names and stars, or of the non-zero entries of a model of numbers."""
    if hasattr(source, "pull_back"):
        return FamilyChart(source)
    model = convert(source)
    if not model.parameters:
        return Chart(model.freed(known_initial), numeric=True)
    return Chart(_with_known_start(model) if known_initial else model)


def _with_known_start(model: Model) -> Model:
    """The model with the values in place of the parameters that only its initial laws hold."""
    starts = [chain.initial_block for chain in model.cohorts if chain.initial_block]
    others = {key for block in model.blocks if not any(block is start for start in starts) for key in block.parameters}
    values = model.values
    held = model.without_values().at({key: value for key, value in values.items() if key not in others})
    return held.with_values({key: value for key, value in values.items() if key in others})


class Verdict(NamedTuple):
    """What the exact rank says."""

    rank: int
    unidentifiable: tuple[str, ...]
    is_estimable: Callable[[Expression], bool | None] | None
    notes: tuple[str, ...] = ()


def generic_verdict(chart: Chart, samples: list[Sample], rng: np.random.Generator) -> Verdict:
    """The generic rank of the structure, for the cohorts that have data and sequences as long as theirs."""
    from hmmident.local.identifiability import identifiability

    size = len(chart.names)
    if isinstance(chart, FamilyChart) or not size:
        return Verdict(chart.rank if isinstance(chart, FamilyChart) else 0, (), None)
    seen = {id(sample.chain): shortened(sample.chain, sample.longest) for sample in samples}
    chains = [seen[id(chain)] for chain in chart.model.cohorts if id(chain) in seen]
    design = Cohorts(chains) if isinstance(chart.model, Cohorts) else chains[0]
    # Cohorts name their stars by position, which changes when one is left out.
    pairs = zip(design.blocks, (block for chain in chains for block in chain.blocks), strict=True)
    renamed = {new.entry_name(place): old.entry_name(place) for new, old in pairs for place in new.stars}
    absent = set(chart.names).difference(*(chain.parameters for chain in chains))
    if not design.parameters:
        return Verdict(0, tuple(absent), None)
    try:
        found = identifiability(design.without_values(), rng=rng)
    except HmmidentError as error:
        return Verdict(size, (), None, (f"AIC and BIC count every parameter, as the rank is unknown: {error}",))
    if found.generic_rank is None:
        return Verdict(size, (), None, ("AIC and BIC count every parameter, as the generic rank is undecided.",))
    names = (*(renamed.get(key, key) for key in found.unidentifiable or ()), *absent)
    whole = found.deficiency and len(chains) == len(chart.model.cohorts)
    return Verdict(found.generic_rank, names, found.is_estimable if whole else None)


def shortened(chain: Chain, longest: int) -> Chain:
    """The chain as seen in sequences of ``longest`` observations, where so few could hide something."""
    if chain.continuous_time or longest >= (chain.length or 4 * chain.size):
        return chain
    return chain.map_blocks(lambda block: block, length=longest)
