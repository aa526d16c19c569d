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
from hmmident.em.estimation.variations import Variations
from hmmident.local.batch import each

MAX_POLISHED = 2500
"""With more parameters than this, em alone finishes the fit: the quasi-Newton matrix would cost more than the data."""

MOST_STARTS = 200

_EFFORT = 3e9
"""Modelled nanoseconds after which no more starts are begun. Up to 1,500 observations: longer data get half."""

_FIRST_LAP = 15
_SAME = 2e-3
_CLEAR_GAIN = 2
_FEW_PARAMETERS = 20


class Candidate(NamedTuple):
    """Where a start has got to."""

    point: np.ndarray
    value: float = -np.inf
    gain: float = np.inf
    """Over the last third of its latest run."""
    collapsed: bool = False
    converged: bool = False
    luck: float = 0.0
    evaluations: int = 0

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
    health = steps.problem.is_collapsed(found), run.converged, steps.problem.luck(found)
    return Candidate(point, found.value, gain, *health, start.evaluations + run.evaluations)


def run_ascent(steps: BaumWelch, iterations: int, tolerance: float, start: Candidate, watch: Any = None) -> Candidate:
    problem = steps.problem
    if len(start.point) > MAX_POLISHED:
        return run_em(steps, iterations, max(tolerance, 1e-13 * abs(start.value)), start, watch)
    with np.errstate(all="ignore"):
        if (found := problem.evaluate(start.point)) is None:
            return start
        point, converged, taken = start.point, False, 0
        for taken, reached in enumerate(islice(ascent(problem, point, found, tolerance), iterations), 1):
            point, found, converged = reached
            if taken % 8 == 0 and problem.is_collapsed(found):
                break
            if watch:
                watch(Candidate(point, found.value))
    health = problem.is_collapsed(found), converged, problem.luck(found)
    return Candidate(point, found.value, 0.0, *health, start.evaluations + taken)


class Search:
    """Holds the best point so far, which is what an interrupted fit returns."""

    def __init__(self, starts: Starts, executor: Executor | None, show: Callable[[str], None]) -> None:
        self.starts, self.executor, self.show = starts, executor, show
        self.steps, self.problem = starts.steps, starts.problem
        self.finished: list[Candidate] = []
        self.latest: Candidate | None = None
        self._varied: tuple[Candidate, Variations] | None = None
        self._withstood = 0
        """How many variations have been tried since the last clear gain."""
        likelihood, size = self.problem.likelihood, len(starts.anchor)
        cost = likelihood.cost + self.problem.chart.cost + 20 * size**2
        self._evaluations = _EFFORT / cost / (1 if likelihood.positions <= 1500 else 2)
        self._least = max(
            4, min(int(1e5 / likelihood.positions) + 3, 60, 8 + 6 * size, int(self._evaluations / (60 + 3 * size)))
        )
        self._patient = likelihood.positions < 2000
        """On small data a start may idle on a plateau and still win, and it costs little to let it."""
        self._same = _SAME if self._patient else 0.5
        """Log-likelihoods this close count as one maximum."""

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
        return sum(best is not None and abs(c.value - best.value) < self._same for c in self.finished)

    def run(self, wanted: int | None, iterations: int) -> Candidate:
        if not len(self.starts.anchor):
            found = self.problem.evaluate(self.starts.anchor)
            return Candidate(self.starts.anchor, -np.inf if found is None else found.value, converged=True)
        self._rounds(self._next_round(wanted), wanted, iterations)
        if not self._patient and self.problem.likelihood.positions < 30_000:
            is_small = len(self.starts.anchor) <= _FEW_PARAMETERS
            self._lap(run_ascent, self.finished, self._followers()[: 12 if is_small else 4], iterations, 1e-6)
            if wanted is None and is_small and self._is_flat():
                self._patient, self._same = True, _SAME
                # Starts that were cut short say nothing about how often the best is found.
                self.finished = list(filter(None, [self.best]))
                self._rounds(self._least, None, iterations)
        best = self.best
        assert best is not None
        return run_ascent(self.steps, iterations, 1e-10, best, self._watch)

    def _has_spent(self, efforts: float) -> bool:
        return sum(c.evaluations for c in self.finished) > efforts * self._evaluations

    def _is_flat(self) -> bool:
        """Whether starts ended at several heights near the best: long data that say little are like small data."""
        top = max(c.merit for c in self.finished)[1]
        return any(c.merit[0] and c.gain == 0 and 10 * _SAME < top - c.merit[1] < 12 for c in self.finished)

    def _rounds(self, size: int, wanted: int | None, iterations: int) -> None:
        given, shake = self.starts.given(), 0.6 if self._patient else 0.25
        while size > 0 or (wanted is None and self._owed()):
            points, fit = [] if given is None or self.finished else [given], self._variations()
            for k in range(size - len(points)):
                points.append(self.starts.near(fit, shake) if fit and k % 2 else self.starts.fresh())
            if fit and not points:
                points = [self.starts.near(fit, 0) for _ in range(min(self._owed(), 4))]
                self._withstood += len(points)
            best = self.best
            self._race([Candidate(point) for point in points], iterations)
            if best and max(c.merit for c in self.finished)[1] > best.merit[1] + _CLEAR_GAIN:
                self._withstood = 0
            size = self._next_round(wanted)

    def _variations(self) -> Variations | None:
        """Of the best fit, if it is sound and has one chain."""
        best = self.best
        if best is None or not best.merit[0] or len(self.problem.chart.model.cohorts) > 1:
            return None
        if self._varied is None or self._varied[0] is not best:
            found = self.problem.evaluate(best.point)
            assert found is not None
            self._varied = best, Variations(self.problem, found, self.starts.rng)
        return self._varied[1]

    def _owed(self) -> int:
        """The variations that the best fit has yet to withstand, however often it was reached.

        Starts agree on a false maximum if they all miss one regime. Then a state is to spare.
        """
        fit, states = self._variations(), self.problem.chart.model.cohorts[0].size
        if fit is None or states < 3 or len(self.finished) > 2 * MOST_STARTS:
            return 0
        return max(0, (states + 2 if fit.has_spare_state else 3 * (states > 4)) - self._withstood)

    def _followers(self) -> list[int]:
        """The starts that were left just short of the best, highest first. One may have a maximum of its own."""
        top = max(c.merit for c in self.finished)[1]
        close = [k for k, c in enumerate(self.finished) if c.merit[0] and 1e-5 < top - c.merit[1] < self._same]
        return sorted(close, key=lambda k: -self.finished[k].merit[1])

    def _next_round(self, wanted: int | None) -> int:
        """Small data have many near maxima and cheap starts; in long data the right maximum stands out."""
        done, best = len(self.finished), self.best
        least = self._least
        if wanted is not None or best is None:
            return min((wanted or least) - done, least)
        sound, top = best.merit
        values = np.sort([c.merit[1] for c in self.finished if c.merit[0] and c.gain == 0])
        rivals = int((np.diff(values[values > top - 12]) > self._same).sum())
        lead = done - next(k for k, c in enumerate(self.finished) if c.merit >= (sound, top - self._same))
        if sound and self.hits >= 3 and done >= least * (1 + min(rivals, 8) + (self._patient and rivals > 0)):
            return 0
        if self._has_spent(1) and (self.hits >= 3 or lead > 2 * least):
            return 0
        most = max(3 * least, min(8 * least, MOST_STARTS) if sound else 0)
        return 0 if lead > most or done >= 2 * most else max(4, least // 2)

    def _race(self, candidates: list[Candidate], iterations: int) -> None:
        """Two laps of em and one of the ascent, each for the starts that could still win at their present pace."""
        self._lap(run_em, candidates, range(len(candidates)), min(_FIRST_LAP, iterations), 1e-2)
        self._lap(run_em, candidates, self._hopeful(candidates, 25, 10), min(3 * _FIRST_LAP, iterations), 1e-2)
        # Late in a long search, only a clear gain is worth an ascent, and em shows those.
        running = self._hopeful(candidates, *((1, 1) if self._has_spent(1.5) else (8, 10)))
        iterations = min(200 + len(candidates[0].point), iterations)
        if running and not self._patient:
            # On long data only the leader is taken to the top. The others need just show whether they follow it.
            leader, best = max(running, key=lambda k: candidates[k].merit), self.best
            if best is None or candidates[leader].merit > best.merit:
                self._lap(run_ascent, candidates, [leader], iterations, 1e-8)
                running.remove(leader)
        self._lap(run_ascent, candidates, running, iterations, 1e-6 if self._patient else 5e-3)
        self.finished += candidates

    def _hopeful(self, candidates: list[Candidate], margin: float, pace: float) -> list[int]:
        leader = max((c.merit[1] for c in (*self.finished, *candidates) if not c.collapsed), default=-np.inf)
        reach = np.inf if self._patient else margin
        return [k for k, c in enumerate(candidates) if c.merit[0] and c.value + reach + pace * c.gain >= leader]

    def _lap(self, run: Callable[..., Candidate], candidates: list[Candidate], running: Any, *limits: float) -> None:
        job = partial(run, self.steps, *limits, watch=None if self.executor else self._watch)
        for k, candidate in zip(running, each(job, [candidates[k] for k in running], self.executor), strict=True):
            candidates[k] = candidate
            self._watch(candidate)

    def _watch(self, candidate: Candidate) -> None:
        if self.latest is None or candidate.merit > self.latest.merit:
            self.latest = candidate
        self.show(f"{len(self.finished)} starts done, log-likelihood {self.latest.value:.4f}")
