"""The upper and lower envelopes of a mixture's weighted components, and the bounds on its log-density they give."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmmident.errors import ModelError
from hmmident.mixtures.components import Components, log_sums
from hmmident.mixtures.mixture import CELLS_AT_ONCE, Mixture, checked_mixture, real_numbers
from hmmident.results import Block, Result, Table, count, result

MAX_ENVELOPE_COMPONENTS = 2_000

_SLABS_SHOWN = 20


class Slabs(NamedTuple):
    """Intervals of s, each with the rows of its largest and its smallest component."""

    edges: np.ndarray
    upper: np.ndarray
    lower: np.ndarray

    def between(self, edges: np.ndarray) -> "Slabs":
        """The same envelopes on other intervals, each of which lies within one of these."""
        owners = _owners(self.edges, edges[:-1])
        return Slabs(edges, self.upper[owners], self.lower[owners])


class Piece(NamedTuple):
    """On the interval from ``start`` to ``stop``, the log-density of component ``row`` raised by ``lift``."""

    start: float
    stop: float
    row: int
    lift: float


@result
class Envelope(Result):
    """The slabs on which one weighted component of a mixture is the largest and one is the smallest.

    Slab ``r`` runs from ``edges[r]`` to ``edges[r + 1]``. ``upper[r]`` and ``lower[r]`` are the indices of those two
    components; components of weight 0 take no part. On the slab, the log-density exceeds that of the weighted
    component ``upper[r]`` by at least ``residual_lower[r]`` and at most ``residual_upper[r]``.
    """

    mixture: Mixture
    edges: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    residual_lower: np.ndarray
    residual_upper: np.ndarray

    def log_density_bounds(self, x: ArrayLike, *, adaptive: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds on the log-density at ``x``, up to rounding; with ``adaptive=False``, from log k."""
        points, rows = real_numbers("x", x), np.zeros(len(self.mixture), dtype=int)
        rows[self.mixture.components.indices] = np.arange(len(self.mixture.components.indices))
        slab = _owners(self.edges, points)
        largest, smallest = (self.mixture.row_log_densities(points, rows[k[slab]]) for k in (self.upper, self.lower))
        log_size = math.log(np.count_nonzero(self.mixture.weights))
        least, most = (self.residual_lower[slab], self.residual_upper[slab]) if adaptive else (0.0, log_size)
        return np.maximum(largest + least, smallest + log_size), largest + most

    def report(self) -> Iterator[Block]:
        size = len(self.upper)
        yield f"The envelopes of {count(len(self.mixture), 'component')} cut the line into {count(size, 'slab')}."
        columns = self.edges[:-1], self.edges[1:], self.upper, self.lower, self.residual_lower, self.residual_upper
        rows = list(zip(*(column[:_SLABS_SHOWN].tolist() for column in columns), strict=True))
        yield Table(("from", "to", "largest", "smallest", "least residual", "most residual"), rows)
        if size > _SLABS_SHOWN:
            yield f"The other {size - _SLABS_SHOWN:,} are in .edges, .upper and .lower."


def envelope(mixture: Mixture) -> Envelope:
    """The upper and lower envelopes of the weighted components (Nielsen and Sun, Entropy 18, 442, section 2).

    >>> found = envelope(Mixture.normal([0.9, 0.1], means=[0, 1], sds=[1, 0.01]))
    >>> found.edges.round(3).tolist(), found.upper.tolist()
    ([-inf, 0.976, 1.024, inf], [0, 1, 0])
    """
    components = checked_mixture("mixture", mixture).components
    edges, upper, lower = _find_slabs(components)
    least, most, _ = _residuals(components, edges, upper, ceiling=0.0)
    edges = np.exp(edges) if components.shape else edges
    return Envelope(mixture, edges, components.indices[upper], components.indices[lower], least, most)


def check_envelope_size(components: Components) -> None:
    """Refuse a mixture whose envelope bounds, which compare every component on every slab, would take minutes."""
    if (size := len(components.table)) > MAX_ENVELOPE_COMPONENTS:
        raise ModelError(
            f"Envelopes are limited to {MAX_ENVELOPE_COMPONENTS:,} components, and the mixture has {size:,}. "
            'The default method="quadrature" needs none.'
        )


def _find_slabs(components: Components) -> Slabs:
    """Overlay the two envelopes."""
    check_envelope_size(components)
    size = len(components.table)
    upper_edges, upper = _merged(components, 0, size, largest=True)
    lower_edges, lower = _merged(components, 0, size, largest=False)
    edges = np.union1d(upper_edges, lower_edges)
    return Slabs(edges, upper[_owners(upper_edges, edges[:-1])], lower[_owners(lower_edges, edges[:-1])])


def enclosing_pieces(
    components: Components, start: float, stop: float, adaptive: bool
) -> tuple[list[Piece], list[Piece]]:
    """Piecewise functions below and above the log-density from ``start`` to ``stop``.

    Every lift comes from the ratios' extremes on its slab as computed, so a misplaced edge can only loosen a bound.
    """
    slabs = _find_slabs(components)
    slabs = slabs.between(np.unique(slabs.edges.clip(start, stop)))
    least, most, excess = _residuals(components, slabs.edges, slabs.upper)
    if (excess > 1e-9).any():
        slabs = slabs.between(_guarded(slabs.edges, excess > 1e-9))
        least, most, _ = _residuals(components, slabs.edges, slabs.upper)
    log_size = math.log(len(components.table))
    above_smallest = np.minimum(log_size, _residuals(components, slabs.edges, slabs.lower)[0])
    if not adaptive:
        least, most = np.zeros_like(least), np.maximum(most, log_size)
    above = _pieces(slabs.edges, slabs.upper, most)
    edges, owners, by_largest = _contest(components, slabs.edges, slabs.upper, slabs.lower, least - above_smallest)
    rows = np.where(by_largest, slabs.upper[owners], slabs.lower[owners])
    return _pieces(edges, rows, np.where(by_largest, least[owners], above_smallest[owners])), above


def _pieces(edges: np.ndarray, rows: np.ndarray, lifts: np.ndarray) -> list[Piece]:
    edges, rows, lifts = _joined(edges, rows, lifts)
    return list(map(Piece, edges[:-1].tolist(), edges[1:].tolist(), rows.tolist(), lifts.tolist()))


def _joined(edges: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Join neighbouring intervals that agree in every column."""
    first = np.append(True, np.any([column[1:] != column[:-1] for column in columns], axis=0))
    return np.append(edges[:-1][first], edges[-1]), *(column[first] for column in columns)


def _owners(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges[1:-1], points, side="right")


def _merged(components: Components, start: int, stop: int, largest: bool) -> tuple[np.ndarray, ...]:
    """The edges and rows of one envelope of a range of rows, by divide and conquer.

    A sweep from left to right loses a component for good where three cross within rounding of each other.
    """
    if stop - start == 1:
        return np.array([-np.inf, np.inf]), np.array([start])
    middle = (start + stop) // 2
    halves = _merged(components, start, middle, largest), _merged(components, middle, stop, largest)
    edges = np.union1d(halves[0][0], halves[1][0])
    first, second = (rows[_owners(own_edges, edges[:-1])] for own_edges, rows in halves)
    edges, owners, first_wins = _contest(components, edges, first, second, 0.0)
    return _joined(edges, np.where(first_wins == largest, first[owners], second[owners]))


def _contest(
    components: Components, edges: np.ndarray, first: np.ndarray, second: np.ndarray, bonus: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut each interval where its rows ``first``, raised by ``bonus``, and ``second`` cross.

    Returns the new edges, the interval that each new one came from, and whether ``first`` is the larger on it.
    """
    in_order = first <= second
    starts, stops = components.winning_interval(
        np.minimum(first, second), np.maximum(first, second), np.where(in_order, 1.0, -1.0) * bonus
    )
    cuts = np.union1d(edges, np.clip([starts, stops], edges[:-1], edges[1:]))
    owners = _owners(edges, cuts[:-1])
    return cuts, owners, ((starts[owners] <= cuts[:-1]) & (cuts[:-1] < stops[owners])) == in_order[owners]


def _residuals(components: Components, edges: np.ndarray, rows: np.ndarray, ceiling: float = np.inf) -> np.ndarray:
    """For each slab: the least and the most of log(density / component ``rows[slab]``), and the largest log-ratio."""
    found, step = np.empty((3, len(rows))), max(1, CELLS_AT_ONCE // len(components.table))
    for first in range(0, len(rows), step):
        part = slice(first, first + step)
        least, most = components.log_ratio_ranges(edges[:-1][part], edges[1:][part], rows[part])
        own = np.arange(len(least)), rows[part]
        least[own] = most[own] = 0.0
        least, most = np.minimum(least, ceiling), np.minimum(most, ceiling)
        found[:, part] = log_sums(least), log_sums(most), most.max(axis=1)
    return found


def _guarded(edges: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
    """Cut slivers off the ends of the doubtful slabs, so that the rounding at a crossing far out stays there."""
    starts, stops = edges[:-1][doubtful], edges[1:][doubtful]
    guards = [
        end + side * np.maximum(1e-9 * (stops - starts), 8 * np.spacing(np.abs(end)))
        for end, side in ((starts, 1), (stops, -1))
    ]
    return np.union1d(edges, np.clip(guards, starts, stops))
