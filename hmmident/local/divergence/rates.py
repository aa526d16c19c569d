"""``entropy_rate`` and ``divergence_rate``."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from hmmident.equivalence.systems.linearize import shared_alphabet
from hmmident.errors import ModelError, quoted
from hmmident.io import convert
from hmmident.local.divergence.regimes import by_regimes
from hmmident.local.divergence.simulation import simulated
from hmmident.local.divergence.sums import Estimate, Pair, bracketed, summed
from hmmident.local.divergence.supports import escapes
from hmmident.local.information.result import positive, spoken
from hmmident.local.likelihood.filters import Filters
from hmmident.models.chain import MAX_LENGTH, Chain
from hmmident.models.laws import whole_number
from hmmident.progress import progress
from hmmident.results import Block, Result, result

_ROUNDING = 1e-24
"""A divergence this small is the square of rounding errors."""


@result
class EntropyRate(Result):
    """The entropy in nats, for each observation or for each sequence; with real observations, the differential one."""

    value: float
    lower: float
    upper: float
    """Bounds from sums over words. They are infinite where there are none, as with emission laws."""
    standard_error: float
    """Of ``value``, if that is simulated; or else 0."""
    per: str
    simulated: int
    """The number of observations drawn."""

    def __float__(self) -> float:
        return self.value

    def report(self) -> Iterator[Block]:
        yield f"The entropy is {self.value:.{5 if self.simulated else 8}g} nats for each {self.per}."
        yield from self._evidence()

    def _evidence(self) -> Iterator[str]:
        if self.simulated:
            yield f"Its standard error is {self.standard_error:.2g}, from {self.simulated:,} simulated observations."
        if self.lower == self.upper:
            yield "It is an exact sum over words."
        elif self.upper < math.inf:
            yield f"Sums over words put it between {self.lower:.12g} and {self.upper:.12g}."


@result
class DivergenceRate(EntropyRate):
    """The Kullback-Leibler divergence of the second model's observations from the first's, in nats."""

    _derived = ("observations",)

    @property
    def observations(self) -> int | None:
        """``samples_for(0.05)``."""
        return self.samples_for(0.05)

    def samples_for(self, error: float) -> int | None:
        """The observations, or sequences, with which the likelihood ratio picks the wrong model with chance ``error``.

        For close models the log ratio is about normal, with mean ``n * value`` and twice that variance; for distant
        ones the answer is small, and rough. ``None`` if the divergence is 0 or infinite.
        """
        if not positive("error", error) < 0.5:
            raise ModelError(f"error must be a chance below 0.5, such as 0.05, not {quoted(error)}.")
        return math.ceil(2 * NormalDist().inv_cdf(error) ** 2 / self.value) if 0 < self.value < math.inf else None

    def report(self) -> Iterator[Block]:
        if self.value == math.inf:
            yield "The divergence is infinite: the first model can emit something that the second cannot."
            return
        yield f"The divergence is {self.value:.{4 if self.simulated else 8}g} nats for each {self.per}."
        if self.observations is not None:
            yield f"About {spoken(self.observations)} {self.per}s tell the two apart, with a 5% chance of error."
        else:
            source = "one long sequence" if self.per == "observation" else "such sequences"
            yield f"To within rounding, no amount of data from {source} tells the two apart."
        yield from self._evidence()


def entropy_rate(
    model: Any, *, length: int | None = None, spacing: float = 1.0, tolerance: float = 1e-3, rng: Any = None
) -> EntropyRate:
    """The entropy rate of the observed process; or the entropy of a sequence, where the model or ``length`` ends it.

    Sums over words give Birch's bounds (Ann. Math. Statist. 33, 1962). If those are further apart than the share
    ``tolerance``, sequences are simulated until the standard error is within it. A model with rates is seen every
    ``spacing``; cohorts count one sequence each.

    >>> import hmmident as hi
    >>> golden_mean = hi.HMM([[0.5, 0.5], [1, 0]], [[1, 0], [0, 1]])
    >>> round(entropy_rate(golden_mean).value / math.log(2), 9)
    0.666666667
    """
    chains = convert(model).require_values("The entropy rate").cohorts
    pairs = [Pair(Filters(chain, spacing=positive("spacing", spacing))) for chain in chains]
    return EntropyRate(*_total(pairs, length, tolerance, rng))


def divergence_rate(
    first: Any,
    second: Any,
    *,
    length: int | None = None,
    spacing: float = 1.0,
    tolerance: float = 1e-2,
    rng: Any = None,
) -> DivergenceRate:
    """The limit of ``KL(first || second) / n`` for n observations, and how many would tell the models apart.

    It is 0 for equivalent models, unlike the rate of the chain of states and symbols in Hayashi's equation (25).
    The options are those of ``entropy_rate``.

    >>> import hmmident as hi
    >>> rate = divergence_rate(hi.HMM([[1]], [[0.5, 0.5]]), hi.HMM([[1]], [[0.51, 0.49]]))
    >>> round(rate.value, 8), rate.observations
    (0.00020004, 27051)
    """
    own, others = (convert(model).require_values("The divergence rate").cohorts for model in (first, second))
    if len(own) != len(others):
        raise ModelError(f"The models have {len(own):,} and {len(others):,} cohorts, so they describe different data.")
    pairs = [_pair(*chains, positive("spacing", spacing)) for chains in zip(own, others, strict=True)]
    value, lower, *rest = _total(pairs, length, tolerance, rng)
    return DivergenceRate(value if value > _ROUNDING else 0.0, max(lower, 0.0), *rest)


def _pair(first: Chain, second: Chain, spacing: float) -> Pair:
    kinds = [chain.steps[0].laws[0].coordinates if chain.has_laws else ("symbols",) for chain in (first, second)]
    if kinds[0] != kinds[1]:
        one, other = (", ".join(kind[:8]) for kind in kinds)
        raise ModelError(f"One model emits ({one}) and the other ({other}), so they describe different data.")
    places = None
    if not first.has_laws:
        own, others = map(np.array, shared_alphabet([first, second])[1])
        places = np.where(others < len(second.symbol_labels), others, -1)[own >= 0][: len(first.symbol_labels)]
    return Pair(Filters(first, spacing=spacing), Filters(second, spacing=spacing), places)


def _total(pairs: list[Pair], length: Any, tolerance: float, rng: Any) -> tuple[Any, ...]:
    """The fields of the result, added over the cohorts."""
    length = None if length is None else whole_number("length", length, 1, MAX_LENGTH)
    limits = ([length, pair.first.chain.length, (pair.second or pair.first).chain.length] for pair in pairs)
    lengths = [min(filter(None, own), default=None) for own in limits]
    if any(lengths) and not all(lengths):
        raise ModelError("Give length: some cohorts have sequences of a fixed length, and others do not.")
    tolerance, generator = positive("tolerance", tolerance), np.random.default_rng(rng)
    with progress("Simulating") as show, np.errstate(all="ignore"):
        parts = [_estimate(*job, tolerance, generator, show) for job in zip(pairs, lengths, strict=True)]
    value, lower, upper, errors, drawn = zip(*parts, strict=True)
    per = "sequence" if lengths[0] else "observation"
    return sum(value) + 0.0, sum(lower), sum(upper), math.hypot(*errors), per, sum(drawn)


def _estimate(pair: Pair, length: int | None, tolerance: float, rng: np.random.Generator, show: Any) -> Estimate:
    if pair.second is not None and escapes(pair, length):
        return Estimate(math.inf, math.inf, math.inf)
    if length is None and pair.origins is None:
        mean = by_regimes(pair, lambda part: _estimate(part, None, tolerance, rng, show), rng)
        if mean is not None:
            return mean
    known = None if pair.first.chain.has_laws else bracketed(pair) if length is None else summed(pair, length)
    if known is not None and not known.upper - known.lower > tolerance * known.value:
        return known
    drawn = simulated(pair, length, tolerance, rng, show)
    if known is None or drawn.value == math.inf:
        return drawn
    return drawn._replace(value=min(max(drawn.value, known.lower), known.upper), lower=known.lower, upper=known.upper)
