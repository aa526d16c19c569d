"""What a fit returns."""

import math
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from hmmident.algebra.expressions import Expression
from hmmident.em.estimation.uncertainty import Curvature
from hmmident.errors import ModelError, quoted
from hmmident.local.likelihood.chart import Chart
from hmmident.models.model import Model
from hmmident.results import Block, Result, Table, count, listing, result

_SHOWN_ROWS = 60


@result
class Fit(Result):
    """A maximum-likelihood estimate.

    ``estimates`` and ``standard_errors`` are keyed by name, and include the ``*`` that completes a row. A standard
    error is ``None`` for the names in ``unidentifiable`` and ``boundary``. The others come from the observed
    information, with those on the boundary held there.
    """

    model: Model
    log_likelihood: float
    estimates: dict[str, float]
    standard_errors: dict[str, float | None]
    unidentifiable: tuple[str, ...]
    """The estimates of these are arbitrary: the structure, or these data, leave the likelihood flat along them."""
    boundary: tuple[str, ...]
    parameters: tuple[str, ...]
    rank: int
    """The generic rank of the structure, which is the number of parameters that AIC and BIC count."""
    observations: float
    sample_size: float
    """For BIC: the number of sequences if the model fixes their length, or else of observations."""
    converged: bool
    interrupted: bool
    starts: int
    starts_at_maximum: int
    notes: tuple[str, ...]
    _chart: Chart
    _curvature: Curvature | None
    _is_estimable: Callable[[Expression], bool | None] | None

    _derived = ("aic", "bic")

    @property
    def aic(self) -> float:
        return 2 * self.rank - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.rank * math.log(self.sample_size) - 2 * self.log_likelihood

    @property
    def theta(self) -> np.ndarray:
        """The estimates of ``parameters`` as a vector: for an exponential family, its natural parameters."""
        return np.array([self.estimates[key] for key in self.parameters])

    @property
    def covariance(self) -> np.ma.MaskedArray:
        """Of the estimates of ``parameters``; masked where there is no standard error."""
        absent = np.array([self.standard_errors[key] is None for key in self.parameters], dtype=bool)
        spread = np.zeros((len(absent), 0)) if self._curvature is None else self._curvature.spread
        return np.ma.masked_array(spread @ spread.T, absent | absent[:, None])

    def estimate(self, function: Any) -> float:
        """The value of a parameter, of an entry such as ``"transition[0,1]"``, or of an expression in them."""
        return self._linearized(function)[0]

    def standard_error(self, function: Any) -> float | None:
        """By the delta method. A combination such as ``"phi2*p3"`` may have one although its parameters have none."""
        _, gradient, expression = self._linearized(function)
        if not gradient.any():
            return None if expression.names else 0.0
        if self._curvature is None or (self._is_estimable and not self._is_estimable(expression)):
            return None
        errors, flat, held = self._curvature.errors(gradient[None])
        return None if flat[0] or held[0] else float(errors[0])

    def interval(self, function: Any, level: float = 0.95) -> tuple[float, float] | None:
        """A Wald confidence interval, or ``None`` without a standard error.

        For a probability it is taken on the logit scale and for a rate or sd on the log scale, so it stays in range.
        """
        if not isinstance(level, float) or not 0 < level < 1:
            raise ModelError(f"level must lie between 0 and 1, such as 0.95, not {quoted(level)}.")
        (value, _, expression), error = self._linearized(function), self.standard_error(function)
        if error is None:
            return None
        reach, kind = NormalDist().inv_cdf((1 + level) / 2) * error, self._chart.kind_of(expression)
        if kind in ("probabilities", "unit") and 0 < value < 1:
            factor = math.exp(min(reach / (value * (1 - value)), 300))
            return value / (value + (1 - value) * factor), value / (value + (1 - value) / factor)
        if kind in ("rates", "positive", "variance") and value > 0:
            return value / (factor := math.exp(min(reach / value, 300))), value * factor
        return value - reach, value + reach

    def _linearized(self, function: Any) -> tuple[float, np.ndarray, Expression]:
        return self._chart.linearized(function, self.theta)

    def report(self) -> Iterator[Block]:
        if self.interrupted:
            ending = "The fit was interrupted. The best point so far has"
        else:
            ending = "The fit converged, with" if self.converged else "The fit did not converge. Its best point has"
        yield f"{ending} log-likelihood {self.log_likelihood:.4f} on {self.observations:,.10g} observations."
        counted = count(self.rank, "parameter")
        if self.rank < len(self.parameters):
            counted = f"the {self.rank:,} estimable combinations of {count(len(self.parameters), 'parameter')}"
        yield f"AIC is {self.aic:.2f} and BIC {self.bic:.2f}, counting {counted}."
        if self.starts:
            yield f"{self.starts_at_maximum} of {count(self.starts, 'start')} reached this maximum."
        shown = list(self.estimates)[:_SHOWN_ROWS]
        if shown:
            yield Table(("parameter", "estimate", "standard error"), list(map(self._row, shown)))
        if rest := len(self.estimates) - len(shown):
            yield f"{rest:,} more are in estimates and standard_errors."
        if self.unidentifiable:
            yield f"Not identifiable: {listing(self.unidentifiable)}. Other values of these fit the data equally well."
        if self.boundary:
            yield f"On the boundary: {listing(self.boundary)}. The other standard errors take these as known."
        yield from self.notes

    def _row(self, key: str) -> tuple[object, ...]:
        if key in self.unidentifiable:
            return key, "-", "not identifiable"
        error = self.standard_errors[key]
        missing = "on the boundary" if key in self.boundary else "not computed"
        return (
            key,
            round(self.estimates[key], 12 if key in self.boundary else 300) + 0.0,
            missing if error is None else f"{error:.3g}",
        )
