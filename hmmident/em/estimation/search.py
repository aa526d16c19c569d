"""The search for the global maximum: rounds of starts that race, until the best has proved itself.

How many starts are tried follows from sizes and from the maxima found, never from the clock or the executor, so a
seed gives one result.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hmmident.em.estimation.baum_welch import BaumWelch
from hmmident.em.estimation.polish import ascent
from hmmident.em.estimation.starts import Starts
from hmmident.local.batch import each

MAX_POLISHED = 2500
"""With more parameters than this, em alone finishes the fit: the quasi-Newton matrix would cost more than the data."""

MOST_STARTS = 200

_EFFORT = 3e9
"""Modelled nanoseconds that further starts may take while they find nothing better."""

_FIRST_LAP = 15
_SAME = 2e-3
"""Log-likelihoods this close count as one maximum."""


class Candidate(NamedTuple):
    """Where a start has got to."""

    point: np.ndarray
    value: float = -np.inf
    gain: float = np.inf
    """Over the last third of its latest run."""
    collapsed: bool = False
    converged: bool = False
    luck: float = 0.0

    @property
    def merit(self) -> tuple[bool, float]:
        return self.value > -np.inf and not self.collapsed, self.value - self.luck


def run_em(steps: BaumWelch, iterations: int, tolerance: float, start: Candidate, watch: Any = None) -> Candidate:
    with np.errstate(all="ignore"):
        run = steps.run(start.point, iterations, tolerance, watch and (lambda *best: watch(Candidate(*best))))
    if run.status == "interrupted":
        raise KeyboardInterrupt
    if run.point is None:
        return start
    point, found = run.point
    gain = float(np.ptp(run.history[-len(run.history) // 3 - 1 :]))
    collapsed = steps.problem.is_collapsed(found)
    return Candidate(point, found.value, gain, collapsed, run.converged, steps.problem.luck(found))


def run_ascent(steps: BaumWelch, iterations: int, tolerance: float, start: Candidate, watch: Any = None) -> Candidate:
    problem = steps.problem
    if len(start.point) > MAX_POLISHED:
        return run_em(steps, iterations, max(tolerance, 1e-13 * abs(start.value)), start, watch)
    with np.errstate(all="ignore"):
        point, found, converged, taken = start.point, problem.evaluate(start.point), False, 0
        if found is None:
            return start
        for point, found, converged in islice(ascent(problem, point, found, tolerance), iterations):  # noqa: B007, B020
            taken += 1
            if taken % 8 == 0 and problem.is_collapsed(found):
                break
            if watch:
                watch(Candidate(point, found.value))
    return Candidate(point, found.value, 0.0, problem.is_collapsed(found), converged, problem.luck(found))


class Search:
    """Holds the best point so far, which is what an interrupted fit returns."""

    def __init__(self, starts: Starts, executor: Executor | None, show: Callable[[str], None]) -> None:
        self.starts, self.executor, self.show = starts, executor, show
        self.steps, self.problem = starts.steps, starts.problem
        self.finished: list[Candidate] = []
        self.latest: Candidate | None = None
        likelihood, size = self.problem.likelihood, len(starts.anchor)
        self._affordable = int(_EFFORT / ((likelihood.cost + self.problem.chart.cost + 10 * size**2) * (30 + size)))
        self._least = max(4, min(int(1e5 / likelihood.positions) + 3, 60, 8 + 6 * size, self._affordable // 2))
        self._patient = likelihood.positions < 6000
        """On small data a start may idle on a plateau and still win, and it costs little to let it."""

    @property
    def best(self) -> Candidate | None:
        """The earliest start among those at the highest maximum: a start that the user gave keeps its labels."""
        if not self.finished:
            return None
        sound, top = max(candidate.merit for candidate in self.finished)
        return next(c for c in self.finished if c.merit >= (sound, top - 1e-5))

    @property
    def hits(self) -> int:
        """How many starts reached the best maximum."""
        best = self.best
        return sum(best is not None and abs(c.value - best.value) < _SAME for c in self.finished)

    def run(self, wanted: int | None, iterations: int) -> Candidate:
        if not len(self.starts.anchor):
            found = self.problem.evaluate(self.starts.anchor)
            return Candidate(self.starts.anchor, -np.inf if found is None else found.value, converged=True)
        given, shake = self.starts.given(), 0.6 if self._patient else 0.25
        while (size := self._next_round(wanted)) > 0:
            best = self.best
            vary = best is not None and best.merit[0] and len(self.problem.chart.model.cohorts) == 1
            points = [] if given is None or self.finished else [given]
            for k in range(size - len(points)):
                points.append(self.starts.near(best.point, shake) if best and vary and k % 2 else self.starts.fresh())
            self._race([Candidate(point) for point in points], iterations)
        best = self.best
        assert best is not None
        return run_ascent(self.steps, iterations, 1e-10, best, self._watch)

    def _next_round(self, wanted: int | None) -> int:
        """Small data have many near maxima and cheap starts; in long data the right maximum stands out."""
        done, best = len(self.finished), self.best
        least = self._least
        if wanted is not None or best is None:
            return min((wanted or least) - done, least)
        sound, top = best.merit
        values = np.sort([c.merit[1] for c in self.finished if c.merit[0] and c.gain == 0])
        rivals = int((np.diff(values[values > top - 12]) > _SAME).sum())
        if sound and self.hits >= 3 and done >= least * (1 + min(rivals, 8) + (self._patient and rivals > 0)):
            return 0
        lead = done - next(k for k, c in enumerate(self.finished) if c.merit >= (sound, top - _SAME))
        most = max(3 * least, min(self._affordable, 8 * least, MOST_STARTS) if sound else 0)
        return 0 if lead > most or done >= 2 * most else max(4, least // 2)

    def _race(self, candidates: list[Candidate], iterations: int) -> None:
        """Laps of em and then the ascent, each for the starts that could still win at their present pace."""
        laps = [
            (partial(run_em, self.steps, min(_FIRST_LAP, iterations), 1e-2), np.inf),
            (partial(run_em, self.steps, min(3 * _FIRST_LAP, iterations), 1e-2), 25),
            (partial(run_ascent, self.steps, min(200 + len(candidates[0].point), iterations), 1e-6), 8),
        ]
        for lap, margin in laps:
            sound = [c.merit[1] for c in (*self.finished, *candidates) if not c.collapsed]
            leader = max(sound, default=-np.inf)
            running = [
                k
                for k, c in enumerate(candidates)
                if margin == np.inf or (c.merit[0] and (self._patient or c.value + margin + 10 * c.gain >= leader))
            ]
            job = lap if self.executor else partial(lap, watch=self._watch)
            for k, candidate in zip(running, each(job, [candidates[k] for k in running], self.executor), strict=True):
                candidates[k] = candidate
                self._watch(candidate)
        self.finished += candidates

    def _watch(self, candidate: Candidate) -> None:
        if self.latest is None or candidate.merit > self.latest.merit:
            self.latest = candidate
        self.show(f"{len(self.finished)} starts done, log-likelihood {self.latest.value:.4f}")
