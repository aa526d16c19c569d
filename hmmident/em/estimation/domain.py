"""Where parameters may lie: entries in their range, stated bounds, and a floor under each spread."""

from functools import cached_property

import numpy as np

from hmmident.em.estimation.quadratic import ROUNDING
from hmmident.local.likelihood.chart import Chart
from hmmident.local.likelihood.data import Sample
from hmmident.local.likelihood.dynamics import NEGLIGIBLE

FLOOR = 0.01
"""The least spread of a law, as a share of the resolution of the data."""

_LOWEST = {"probabilities": 0.0, "rates": 0.0, "unit": 0.0, "positive": 1e-12, "variance": 0.0}


class Domain:
    """Constraints ``slacks(point, entries) >= 0``. Each limits one entry, or one parameter, from one side."""

    def __init__(self, chart: Chart, samples: list[Sample]) -> None:
        self.chart = chart
        lowest, highest = np.full((2, chart.size + len(chart.names)), [[-np.inf], [np.inf]])
        for kind, limit in _LOWEST.items():
            lowest[: chart.size][chart.kinds == kind] = limit
        highest[: chart.size][chart.kinds == "unit"] = 1
        _limit_spreads(chart, samples, lowest, highest)
        stated = chart.model.bounds
        for k, key in enumerate(chart.names, chart.size):
            lowest[k], highest[k] = stated.get(key, (-np.inf, np.inf))
        self.lowest, self.highest = lowest, highest
        self.box = lowest[chart.size :], highest[chart.size :]
        self._floors = np.where(chart.is_unknown & (lowest[: chart.size] == 0), NEGLIGIBLE, -np.inf)
        self._ceilings = np.where(chart.is_unknown & (chart.kinds == "unit"), np.nextafter(1, 0), np.inf)
        first = {(chart.expressions.get(k, k), lowest[k], highest[k]): k for k in chart.unknown.tolist()}
        candidates = np.array([*sorted(first.values()), *range(chart.size, len(lowest))], dtype=int)
        below, above = (candidates[np.isfinite(ends[candidates])] for ends in (lowest, highest))
        self.places, self.limits = np.r_[below, above], np.r_[lowest[below], highest[above]]
        self.signs = np.r_[np.ones(len(below)), -np.ones(len(above))]

    def clamped(self, entries: np.ndarray) -> np.ndarray:
        """The entries with no unknown one quite at the end of its range, where derivatives of logarithms fail."""
        return np.minimum(np.maximum(entries, self._floors), self._ceilings)

    def slacks(self, point: np.ndarray, entries: np.ndarray | None = None) -> np.ndarray:
        entries = self.chart.entries(point) if entries is None else entries
        return self.signs * (np.concatenate([entries, point])[self.places] - self.limits)

    def normals(self, point: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """The gradient of each slack in the parameters, or in those of ``own``."""
        if own is None and self.chart.is_affine:
            return self._fixed_normals
        return self._normals(point, np.arange(len(point)) if own is None else own)

    @cached_property
    def _fixed_normals(self) -> np.ndarray:
        return self._normals(np.zeros(size := len(self.chart.names)), np.arange(size))

    def _normals(self, point: np.ndarray, own: np.ndarray) -> np.ndarray:
        normals, of_entry = np.zeros((len(self.places), len(own))), self.places < self.chart.size
        places, which = np.unique(self.places[of_entry], return_inverse=True)
        normals[of_entry] = self.chart.jacobian(point, places, own)[which]
        normals[~of_entry] = self.places[~of_entry, None] - self.chart.size == own
        return normals * self.signs[:, None]

    def restored(self, point: np.ndarray) -> np.ndarray | None:
        """A point of the domain near one that rounding or curvature has carried just outside."""
        held = np.zeros(len(self.places), dtype=bool)
        for _ in range(6):
            slacks = self.slacks(point := np.clip(point, *self.box))
            if (slacks >= -ROUNDING).all():
                return point
            held |= ~(slacks >= 0)
            if not np.isfinite(slacks.sum() + (normals := self.normals(point)[held]).sum()):
                return None
            point = point - np.linalg.lstsq(normals, slacks[held], rcond=1e-12)[0]
        return None


def _limit_spreads(chart: Chart, samples: list[Sample], lowest: np.ndarray, highest: np.ndarray) -> None:
    """The likelihood of a real observation has no maximum: stop each spread well below the data's resolution."""
    floors: dict[int, float] = {}
    for law, column in chart.leaves():
        block = law.parameters.get({"normal": "sd", "exponential": "rate"}.get(law.family, "covariance"))
        if block is None:
            continue
        for k, place in enumerate(np.atleast_2d(chart.places(block)).diagonal().tolist(), column):
            floor = floors[k] = floors.get(k) or _resolution(samples, k) * FLOOR
            if law.family == "exponential":
                lowest[place], highest[place] = 1e-110, 1 / floor
            else:
                lowest[place] = floor if law.family == "normal" else floor**2


def _resolution(samples: list[Sample], column: int) -> float:
    own = [x[:: -(-len(x) // 100_000), column] for _, x, *_ in samples if x.ndim == 2 and column < x.shape[1]]
    values = np.unique(np.concatenate([[], *own]))
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return 1e-4 * float(np.abs(values).sum() or 1)
    gaps = np.diff(values)
    return max(float(np.quantile(gaps, 0.1)) if len(gaps) > 20 else gaps.min(), 1e-11 * np.abs(values).max(), 1e-90)
