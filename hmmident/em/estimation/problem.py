"""A model and its data as one function of the parameters, with the information that complete data would have."""

import math
from typing import Any

import numpy as np

from hmmident.em.estimation.domain import ROUNDING, Domain
from hmmident.local.likelihood.chart import Chart
from hmmident.local.likelihood.data import Sample
from hmmident.local.likelihood.likelihood import Evaluation, Likelihood

NEGLIGIBLE_SHARE = 1e-13
"""Where the em steps stop a probability on its way to zero, so that it can come back."""

_SPURIOUS_RATIO = 20
_SPURIOUS_COUNT = 5
"""A law this much narrower than the others, on so few observations (plus one for each channel), fits an accident."""


class Problem:
    """What every stage of a fit needs. It is picklable, and holds no state between calls."""

    def __init__(self, chart: Chart, samples: list[Sample]) -> None:
        self.chart, self.domain, self.likelihood = chart, Domain(chart, samples), Likelihood(samples, chart.slices)
        self.observations = sum(sample.size for sample in samples)
        kinds = chart.kinds
        self.counted = chart.is_unknown & np.isin(kinds, ("probabilities", "rates", "unit"))
        """The entries that are the mean of a count, for each unit of exposure."""
        self._unit, self._exits = np.flatnonzero(kinds == "unit"), np.flatnonzero(kinds == "exit")
        self._in_row, self._shared = chart.row_of > 0, np.flatnonzero(kinds == "probabilities")
        self._factors, self._scales = self.counted.astype(float), np.arange(chart.size)
        self._normals: list[tuple[np.ndarray, np.ndarray]] = []
        self._widths: dict[int, list[tuple[int, float, int]]] = {}
        for law, column in chart.leaves():
            self._describe(law.family, law.trials, column, *(chart.places(block) for block in law.parameters.values()))

    def _describe(self, family: str, trials: int, column: int, first: np.ndarray, second: Any = None) -> None:
        """Record how the information of a law follows from its entries, and which of them give its width."""
        if family == "multivariate_normal":
            self._normals.append((first, second))
            for k, place in enumerate(second.diagonal().tolist(), column):
                self._widths.setdefault(k, []).append((place, 0.5, len(first)))
        elif family == "normal":
            self._factors[first], self._factors[second], self._scales[first] = 1, 2, second
            self._widths.setdefault(column, []).append((int(second), 1, 1))
        elif family == "exponential":
            self._factors[first] = 1
            self._widths.setdefault(column, []).append((int(first), -1, 1))
        elif family != "categorical":
            self._factors[first], self.counted[first] = trials, self.chart.is_unknown[first]

    def entries(self, point: np.ndarray) -> np.ndarray | None:
        """The entries at a point of the domain, or else ``None``."""
        entries = self.chart.entries(point)
        if not (self.domain.slacks(point, entries) >= -8 * ROUNDING).all() or not math.isfinite(entries.sum()):
            return None
        return np.maximum(entries, self.domain.floors)

    def evaluate(self, point: np.ndarray) -> Evaluation | None:
        entries = self.entries(point)
        found = None if entries is None else self.likelihood(entries)
        if found is None:
            return None
        found.gradient[~self.chart.is_unknown & (found.entries == 0)] = 0
        return found if math.isfinite(found.gradient.sum()) else None

    def exposure(self, found: Evaluation) -> np.ndarray:
        """For each entry, the expected number of visits to its row, time in its state, or draws from its law."""
        rows, shared = self.chart.row_of, self._shared
        totals = np.bincount(rows[shared], found.entries[shared] * found.gradient[shared], rows.max() + 1)
        totals[rows[self._exits]] = found.gradient[self._exits]
        return np.where(self._in_row, totals[rows], found.exposure) + 1e-12

    def curvature(self, found: Evaluation, capped: bool = False) -> np.ndarray:
        """The complete-data information of each entry alone. ``capped`` takes no expected count as less than 1."""
        entries, exposure = found.entries, self._factors * self.exposure(found)
        variances = np.where(self.counted, entries, entries[self._scales] ** 2)
        variances[self._unit] *= 1 - entries[self._unit]
        least = 1 / (exposure + 1) if capped else NEGLIGIBLE_SHARE
        return exposure / np.maximum(variances, np.where(self.counted, least, 1e-300)) * self.chart.is_unknown

    def metric(self, found: Evaluation, curvature: np.ndarray, jacobian: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The complete-data information in some parameters, from their ``jacobian`` on the sorted ``places``."""
        metric = (jacobian.T * curvature[places]) @ jacobian
        for means, covariance in self._normals:
            inverse, draws = np.linalg.inv(found.entries[covariance]), found.exposure[means].max() + 1e-12
            for own, weights in ((means, inverse), (covariance.ravel(), np.kron(inverse, inverse) / 2)):
                moving = np.isin(own, places)
                rows = jacobian[np.searchsorted(places, own[moving])]
                used = np.flatnonzero(rows.any(axis=0))
                metric[np.ix_(used, used)] += draws * rows[:, used].T @ weights[np.ix_(moving, moving)] @ rows[:, used]
        return metric

    def whitening(self, point: np.ndarray, found: Evaluation) -> np.ndarray:
        """Columns that are each about one standard error long, were the hidden states seen."""
        places = self.chart.unknown
        jacobian = self.chart.jacobian(point, places)
        return inverse_root(self.metric(found, self.curvature(found, capped=True), jacobian, places))

    def is_definite(self, entries: np.ndarray) -> bool:
        """Whether the covariances are positive definite, which no limit on single entries ensures."""
        try:
            for _, covariance in self._normals:
                np.linalg.cholesky(entries[covariance])
        except np.linalg.LinAlgError:
            return False
        return True

    def is_collapsed(self, found: Evaluation, spurious: bool = True) -> bool:
        """Whether a law has shrunk onto one value or, with ``spurious``, onto a few that happen to lie close."""
        for rows in self._widths.values():
            places, powers, channels = map(np.array, zip(*rows, strict=True))
            widths, draws = found.entries[places] ** powers, found.exposure[places] + 1e-12
            floors = np.where(powers < 0, self.domain.highest[places], self.domain.lowest[places]) ** powers
            narrow = (widths * _SPURIOUS_RATIO < draws @ widths / draws.sum()) & (draws < _SPURIOUS_COUNT + channels)
            if (self.chart.is_unknown[places] & (draws > 0.01) & ((widths < 2 * floors) | (narrow & spurious))).any():
                return True
        return any(self._is_flat(found, *places, spurious) for places in self._normals)

    def _is_flat(self, found: Evaluation, means: np.ndarray, covariance: np.ndarray, spurious: bool) -> bool:
        scales = np.sqrt(found.entries[covariance].diagonal())
        thinnest = np.linalg.eigvalsh(found.entries[covariance] / scales / scales[:, None])[0]
        few = spurious and found.exposure[means].max() < _SPURIOUS_COUNT + len(means)
        return bool(self.chart.is_unknown[covariance].any() and thinnest < (_SPURIOUS_RATIO**-2 if few else 1e-11))


def inverse_root(metric: np.ndarray, least: float = 1e-12) -> np.ndarray:
    """``S`` with ``S @ S.T`` the inverse of a metric, which a slight ridge makes regular."""
    scales = 1 / np.sqrt(np.where(metric.diagonal() > 0, metric.diagonal(), 1))
    scaled = metric * scales * scales[:, None]
    for ridge in (least, 1e-7, 1e-4):
        scaled.flat[:: len(metric) + 1] = 1 + ridge
        try:
            return scales[:, None] * np.linalg.inv(np.linalg.cholesky(scaled)).T
        except np.linalg.LinAlgError:
            continue
    return np.diag(scales)
