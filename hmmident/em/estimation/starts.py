"""From guessed entries to a start: the parameters that come nearest to them, well inside the domain."""

import numpy as np

from hmmident.em.estimation.baum_welch import BaumWelch
from hmmident.em.estimation.guesses import guess
from hmmident.em.estimation.quadratic import inverse_root
from hmmident.em.estimation.variations import Variations
from hmmident.errors import ModelError
from hmmident.local.likelihood.data import Sample


class Starts:
    """Draws starts. Free rows take their guesses as they are, and other parameters by least squares."""

    def __init__(self, steps: BaumWelch, samples: list[Sample], rng: np.random.Generator) -> None:
        self.steps, self.samples, self.rng = steps, samples, rng
        self.problem, self.chart, self.domain = steps.problem, steps.problem.chart, steps.problem.domain
        self._turn = 0
        self._fixed = self.chart.constants
        self.anchor = self._interior()
        """A point strictly inside the domain."""

    def given(self) -> np.ndarray | None:
        """The model's own values, completed and moved off the boundary, where em could not leave it."""
        values = self.chart.given
        known = ~np.isnan(values)
        if not known.any():
            return None
        point = np.where(known, values, self.anchor)
        if not known.all():
            point = self._matched(self._balanced(self._guess()), point, np.flatnonzero(~known))
        return self._drawn_in(point, 1e-4)

    def fresh(self) -> np.ndarray:
        point, steps = self._projected(self._guess(), self.anchor), self.steps
        if len(steps.tied_places) > 2 * len(steps.tied) > 0 and self.rng.random() < 0.5:
            # Ties average the guesses out. Going past the average keeps the starts apart.
            bold = point.copy()
            bold[steps.tied] += self.rng.uniform(0, 2) * (point - self.anchor)[steps.tied]
            point = bold if self._is_inside(bold) else point
        return self._drawn_in(point, 0.1)

    def near(self, fit: Variations, shake: float) -> np.ndarray:
        """A variation on a fit: with chance ``shake`` of all its rows, or else of its states."""
        is_shaken = self.rng.random() < shake
        entries = fit.shaken() if is_shaken else fit.regrouped(self._balanced(self._guess(), whole=True))
        return self._drawn_in(self._projected(entries, self.anchor), 0.1)

    def _guess(self) -> np.ndarray:
        self._turn += 1
        return guess(self.chart, self.samples, self.rng, self._turn - 1)

    def _balanced(self, entries: np.ndarray, whole: bool = False) -> np.ndarray:
        """``entries`` with rows of probabilities scaled to their sum, and unless ``whole`` the fixed ones kept."""
        rows, moving = self.chart.row_of, self.chart.is_unknown | whole
        shares = moving & (self.chart.kinds == "probabilities")
        left = 1 - np.bincount(rows, self._fixed * (not whole))
        entries = np.where(moving, entries, self._fixed)
        entries[shares] *= (left / (np.bincount(rows, entries * shares) + 1e-300))[rows[shares]]
        return entries

    def _projected(self, entries: np.ndarray, near: np.ndarray) -> np.ndarray:
        steps, point, entries = self.steps, near.copy(), self._balanced(entries)
        point[steps.columns] = entries[steps.places[steps.own]]
        return self._matched(entries, point, steps.tied) if len(steps.tied) else point

    def _matched(self, targets: np.ndarray, point: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Gauss-Newton in the parameters ``own``, inside their bounds, on the entries' misses relative to scale."""
        chart = self.chart
        places = chart.unknown[chart.kinds[chart.unknown] != "exit"]
        places = places if own is not self.steps.tied else np.intersect1d(places, self.steps.tied_places)
        kinds, sizes = chart.kinds[places], np.abs(targets[places])
        scales = np.where(np.isin(kinds, ("probabilities", "unit")), 0.3, sizes)
        for kind in ("real", "covariance"):
            scales[kinds == kind] = sizes[kinds == kind].max(initial=0) or 1

        # A link would run on towards 0 to please other entries, and a start from there could not come back.
        floors = 1e-3 * np.minimum(targets, chart.entries(point))[places]
        floors[chart.is_affine | (floors <= 0) | ~np.isin(kinds, ("probabilities", "unit"))] = -np.inf

        def misses(trial: np.ndarray) -> np.ndarray:
            entries = chart.entries(trial)[places]
            return np.where(entries < floors, np.inf, (targets[places] - entries) / scales)

        current = misses(point)
        for _ in range(2 if chart.is_affine else 15):
            jacobian = chart.jacobian(point, places, own) / scales[:, None]
            if not np.isfinite(jacobian.sum() + current.sum()):
                break
            factor, trial = inverse_root(jacobian.T @ jacobian, 1e-9), point.copy()
            step = factor @ (current @ jacobian @ factor)
            for length in 0.5 ** np.arange(24):
                trial[own] = self._boxed(point[own], length * step, own)
                if np.linalg.norm(following := misses(trial)) < np.linalg.norm(current):
                    break
            else:
                break
            point, gained, current = trial, current @ current - following @ following, following
            if gained < 1e-3 and current @ current < 0.5 * len(current):
                break
        return point

    def _boxed(self, values: np.ndarray, step: np.ndarray, own: np.ndarray) -> np.ndarray:
        lowest, highest = (ends[own] for ends in self.domain.box)
        return values + np.clip(step, 0.9 * (lowest - values), 0.9 * (highest - values))

    def _is_inside(self, point: np.ndarray) -> bool:
        return self.problem.entries(point) is not None and bool((self.domain.slacks(point) > 0).all())

    def _drawn_in(self, point: np.ndarray, least: float) -> np.ndarray:
        """The point if it is inside, or else one on the way to the anchor that is."""
        for share in (0, least, 0.2, 0.4, 0.6, 0.8, 0.9, 0.97):
            if self._is_inside(trial := point + share * (self.anchor - point)):
                return trial if share in (0, least) else trial + 0.1 * (self.anchor - trial)
        return self.anchor

    def _interior(self) -> np.ndarray:
        lowest, highest = self.domain.box
        given = self.chart.given
        for attempt in range(40):
            draws = self.rng.uniform(0.3, 0.7, len(given)) * (1 if attempt < 4 else 4.0 ** self.rng.integers(-3, 3))
            draws *= self.rng.choice([-1, 1], len(given)) if attempt >= 20 else 1
            with np.errstate(invalid="ignore"):
                point = np.where(lowest > -np.inf, lowest + np.abs(draws), np.where(highest < 1, highest - 1, draws))
                between = lowest + self.rng.uniform(0.3, 0.7, len(given)) * (highest - lowest)
                point = np.where(np.isfinite(between), between, point)
            point = np.where(np.isnan(given) | (attempt % 2 == 1), point, np.where(self._within(given), given, point))
            targets = guess(self.chart, self.samples, self.rng, 0)
            even = self.chart.kinds == "probabilities"
            targets[even] = 1 if attempt < 10 else targets[even]
            if (inside := self._pushed_inside(self._projected(targets, point))) is not None:
                return inside
        raise ModelError(
            "No values of the parameters were found that keep every entry strictly within its range and the "
            "parameters within their bounds. Check the bounds, or give values to start from."
        )

    def _within(self, point: np.ndarray) -> np.ndarray:
        return (point > self.domain.box[0]) & (point < self.domain.box[1])

    def _pushed_inside(self, point: np.ndarray) -> np.ndarray | None:
        """Gauss-Newton on the slacks that are below a margin, with smaller and smaller margins."""
        for margin in np.repeat([3e-2, 1e-3, 1e-5, 1e-8], 8):
            if self._is_inside(point):
                return point
            slacks, normals = self.domain.slacks(point), self.domain.normals(point)
            if not np.isfinite(slacks.sum() + normals.sum()) or not (short := slacks < margin).any():
                return None
            point = point + np.linalg.lstsq(normals[short], margin - slacks[short], rcond=1e-10)[0]
        return None
