"""A model and its data as one function of the parameters, with the information that complete data would have."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hmmident.em.estimation.domain import FLOOR, Domain
from hmmident.em.estimation.quadratic import ROUNDING, inverse_root
from hmmident.local.likelihood.chart import Chart
from hmmident.local.likelihood.data import Sample
from hmmident.local.likelihood.likelihood import Evaluation, Likelihood

NEGLIGIBLE_SHARE = 1e-13
"""Where the em steps stop a probability on its way to zero, so that it can come back."""

_NARROW = 4
_HANDFUL = 10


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
        self._columns: dict[int, list[tuple[int, float, int]]] = {}
        for law, column in chart.leaves():
            self._describe(law.family, law.trials, column, *(chart.places(block) for block in law.parameters.values()))
        self._widths = [tuple(map(np.array, zip(*rows, strict=True))) for rows in self._columns.values()]
        """For each coordinate: the places of the laws' spreads, the powers that make them widths, and the channels."""

    def _describe(self, family: str, trials: int, column: int, first: np.ndarray, second: Any = None) -> None:
        """Record how the information of a law follows from its entries, and which of them give its width."""
        if family == "multivariate_normal":
            self._normals.append((first, second))
            for k, place in enumerate(second.diagonal().tolist(), column):
                self._columns.setdefault(k, []).append((place, 0.5, len(first)))
        elif family == "normal":
            self._factors[first], self._factors[second], self._scales[first] = 1, 2, second
            self._columns.setdefault(column, []).append((int(second), 1, 1))
        elif family == "exponential":
            self._factors[first] = 1
            self._columns.setdefault(column, []).append((int(first), -1, 1))
        elif family != "categorical":
            self._factors[first], self.counted[first] = trials, self.chart.is_unknown[first]

    def entries(self, point: np.ndarray) -> np.ndarray | None:
        """The entries at a point of the domain, or else ``None``."""
        entries = self.chart.entries(point)
        if not (self.domain.slacks(point, entries) >= -8 * ROUNDING).all() or not math.isfinite(entries.sum()):
            return None
        return self.domain.clamped(entries) if self._is_definite(entries) else None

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
            ridged = found.entries[covariance] * (1 + 1e-13 * np.eye(len(means)))  # it may be collapsing onto a plane
            inverse, draws = np.linalg.inv(ridged), found.exposure[means].max() + 1e-12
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

    def _is_definite(self, entries: np.ndarray) -> bool:
        """Whether the covariances are positive definite, which no limit on single entries ensures."""
        try:
            for _, covariance in self._normals:
                np.linalg.cholesky(entries[covariance])
        except np.linalg.LinAlgError:
            return False
        return True

    def _thinness(self, found: Evaluation) -> Iterator[tuple[float, float, int]]:
        """For each unknown covariance: its correlation's least eigenvalue, its observations and its channels."""
        for means, covariance in self._normals:
            if self.chart.is_unknown[covariance].any():
                scales = np.sqrt(found.entries[covariance].diagonal())
                least = np.linalg.eigvalsh(found.entries[covariance] / scales / scales[:, None])[0]
                yield float(least), float(found.exposure[means].max()), len(means)

    def _floors(self, places: np.ndarray, powers: np.ndarray) -> np.ndarray:
        return np.where(powers < 0, self.domain.highest[places], self.domain.lowest[places]) ** powers

    def is_collapsed(self, found: Evaluation) -> bool:
        """Whether a law has shrunk onto one value, or one plane, where the likelihood has no bound."""
        for places, powers, _ in self._widths:
            used = self.chart.is_unknown[places] & (found.exposure[places] > 0.01)
            if (used & (found.entries[places] ** powers < 2 * self._floors(places, powers))).any():
                return True
        return any(least < 1e-11 for least, _, _ in self._thinness(found))

    def luck(self, found: Evaluation) -> float:
        """The log-likelihood that laws gain by being far narrower than the others, on ties or a few observations.

        Some observations always happen to lie close together. Maxima are compared without that gain.
        """
        total = 0.0
        for places, powers, channels in self._widths:
            widths, draws = found.entries[places] ** powers, found.exposure[places] + 1e-12
            ratios = draws @ widths / draws.sum() / widths
            on_ties = widths < 2 * self._floors(places, powers) / FLOOR
            lucky = self.chart.is_unknown[places] & (ratios > _NARROW) & (on_ties | (draws < _HANDFUL + channels))
            total += draws[lucky] @ np.log(ratios[lucky])
        for least, count, size in self._thinness(found):
            if 0 < least < _NARROW**-2 and count < _HANDFUL + size:
                total -= count * math.log(least) / 2
        return float(total)
