"""Baum-Welch as the em loop on the Markov system, for any parametrization.

The m-step is forward-backward: it projects onto the chains of states and symbols that agree with the data. The
e-step projects back onto the model. For a row of free probabilities that is the row of expected counts, normalized.
For all other parameters it is one scoring step on the complete data (Lange's EM gradient algorithm), which has the
same fixed points and the same rate, and is again exact for Poisson rates, means, and rows that are tied together.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmmident.em.estimation.problem import NEGLIGIBLE_SHARE, Problem
from hmmident.em.estimation.quadratic import inverse_root, nearest_step
from hmmident.em.loop import Run, Step, alternate
from hmmident.local.likelihood.likelihood import Evaluation

_KEPT = 0.02
"""A scoring step leaves at least this share of each entry's distance from its limit."""


class BaumWelch:
    """The two steps, on vectors of the square roots of the free probabilities and then the other parameters.

    Square roots cannot be extrapolated out of range, and distances between them are Fisher's.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, chart = problem, problem.chart
        self.places, self.own, self.columns = chart.free_rows
        self.rows = np.unique(chart.row_of[self.places], return_inverse=True)[1]
        self.tied = np.setdiff1d(np.arange(len(chart.names)), self.columns)
        self.tied_places = np.setdiff1d(chart.unknown, self.places)
        self._limits = np.flatnonzero(~np.isin(problem.domain.places, self.places))
        self._fixed = self._derivatives(np.zeros(len(chart.names))) if chart.is_affine else None

    def run(self, point: np.ndarray, iterations: int, tolerance: float, watch: Callable[..., Any] | None = None) -> Run:
        """Accelerated em from ``point``. The run's ``point`` is the best parameter vector and its evaluation."""
        entries = self.problem.chart.entries(point)
        masses = np.bincount(self.rows, entries[self.places])[self.rows]
        scales = self._scales(point)
        lowest, highest = (ends[self.tied] for ends in self.problem.domain.box)
        split = len(self.places)

        def m_step(vector: np.ndarray) -> Step:
            moved = point.copy()
            moved[self.columns] = (masses * self._shares(vector[:split] ** 2))[self.own]
            moved[self.tied] = np.minimum(np.maximum(vector[split:] * scales, lowest), highest)
            found = self.problem.evaluate(moved)
            return Step(np.inf) if found is None else Step(-found.value, (moved, found))

        def e_step(projected: tuple[np.ndarray, Evaluation]) -> np.ndarray:
            found = projected[1]
            counts = found.entries[self.places] * (found.gradient[self.places] + 1e-100)
            roots = np.sqrt(self._shares(counts))
            return np.concatenate([roots, self.scored(*projected) / scales]) if len(scales) else roots

        def stop(iteration: int, iterate: Any) -> bool:
            if watch is not None and iterate.point:
                watch(iterate.point[0], -iterate.objective)
            return iteration % 8 == 7 and bool(iterate.point) and self.problem.is_collapsed(iterate.point[1])

        start = np.concatenate([np.sqrt(np.maximum(entries[self.places], 0) / masses), point[self.tied] / scales])
        options = {"tolerance": tolerance, "max_iterations": iterations, "acceleration": "squarem", "callback": stop}
        return alternate(m_step, e_step, start, **options)  # type: ignore[arg-type]

    def _shares(self, counts: np.ndarray) -> np.ndarray:
        shares = np.maximum(counts / np.bincount(self.rows, counts)[self.rows], NEGLIGIBLE_SHARE)
        return shares / np.bincount(self.rows, shares)[self.rows]

    def _scales(self, point: np.ndarray) -> np.ndarray:
        """Powers of 2, as units in which the other parameters weigh about as much as the square roots."""
        if not len(self.tied) or (found := self.problem.evaluate(point)) is None:
            return np.ones(len(self.tied))
        jacobian = (self._fixed or self._derivatives(point))[0]
        metric = self.problem.metric(found, self.problem.curvature(found, True), jacobian, self.tied_places).diagonal()
        return 2 ** np.round(1 + np.log2(self.problem.observations / np.where(metric > 1e-200, metric, 1)) / 2)

    def _derivatives(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        normals = self.problem.domain.normals(point, self.tied)[self._limits]
        return self.problem.chart.jacobian(point, self.tied_places, self.tied), normals

    def scored(self, point: np.ndarray, found: Evaluation) -> np.ndarray:
        """The other parameters after one step that stays in the domain and gains on the complete data."""
        problem, places = self.problem, self.tied_places
        jacobian, normals = self._fixed or self._derivatives(point)
        curvature = problem.curvature(found)
        if not np.isfinite((metric := problem.metric(found, curvature, jacobian, places)).sum()):
            return point[self.tied]
        factor, slacks = inverse_root(metric), problem.domain.slacks(point, found.entries)[self._limits]
        room = np.maximum((1 - _KEPT) * slacks - NEGLIGIBLE_SHARE * (problem.domain.limits[self._limits] % 1 == 0), 0)
        free = found.gradient[places] @ jacobian @ factor
        white = nearest_step(free, factor, normals, room)
        step, moved = factor @ (free if white is None else white), point.copy()
        for _ in range(20):
            moved[self.tied] = point[self.tied] + step
            entries = problem.entries(moved)
            if entries is not None and self._gain(found, curvature, entries) > -1e-9:
                return moved[self.tied]
            step = step / 2
        return point[self.tied]

    def _gain(self, found: Evaluation, curvature: np.ndarray, entries: np.ndarray) -> float:
        """The change in the complete-data log-likelihood: exact in the rows, and to second order in the laws."""
        places = self.tied_places
        old, change, gradient = found.entries[places], (entries - found.entries)[places], found.gradient[places]
        gains = gradient * change - curvature[places] * change**2 / 2
        if len(rows := np.flatnonzero(self.problem.counted[places] & (self.problem.chart.row_of[places] > 0))):
            gains[rows] = old[rows] * gradient[rows] * np.log(entries[places[rows]] / old[rows])
        return float(gains.sum())
