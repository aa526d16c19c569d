"""The answer of ``information``."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hmmident.errors import ModelError, quoted
from hmmident.local.information.sums import RESOLUTION
from hmmident.local.likelihood.chart import Chart
from hmmident.results import Block, Result, Table, listing, result

_SHOWN_ROWS = 40


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 1e-100 < float(value) < 1e100:
        raise ModelError(f"{name} must be a positive number, not {quoted(value)}.")
    return float(value)


def spoken(number: float) -> str:
    """A sample size, to the digits that it deserves."""
    return (
        f"{math.ceil(float(f'{number:.2g}')):,}"
        if number < 1e7
        else f"{number:.1e}".replace("e+0", "e").replace("+", "")
    )


class Inverse(NamedTuple):
    """The information of one sample, ``root.T @ root``, and its inverse on the visible directions."""

    root: np.ndarray
    spread: np.ndarray
    """The covariance is ``spread @ spread.T``."""
    blind: np.ndarray
    """Orthonormal columns that span the invisible directions."""
    unresolved: int
    """How many directions may be visible but are lost in rounding. They are taken to be as strong as they could be."""

    @classmethod
    def of(cls, root: np.ndarray, rank: int) -> "Inverse":
        _, values, axes = np.linalg.svd(root) if root.size else (None, np.zeros(0), root)
        floor, kept = RESOLUTION * max(1.0, values.max(initial=0)), values[:rank]
        spread = axes[:rank].T / np.maximum(kept, floor)
        return cls(kept[:, None] * axes[:rank], spread, axes[rank:].T, int((kept < floor).sum()))

    @property
    def rank(self) -> int:
        return len(self.root)


class Direction(NamedTuple):
    """A combination of parameters of length 1, by its largest coefficients, and the information along it."""

    coefficients: dict[str, float]
    information: float

    def __str__(self) -> str:
        return " ".join(f"{'-' if x < 0 else '+'} {abs(x):.2f} {key}" for key, x in self.coefficients.items())[2:]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


@result
class Information(Result):
    """The Fisher information of one sample: an observation of a long sequence, or a sequence of each cohort."""

    parameters: tuple[str, ...]
    values: dict[str, float]
    """Where the information is taken; with the ``*`` that completes a row."""
    per: str
    """What a sample is: ``"observation"`` or ``"sequence"``."""
    matrix: np.ndarray
    spectrum: np.ndarray
    """Its eigenvalues, largest first, and exactly 0 beyond the rank. Small ones are more accurate than ``matrix``."""
    directions: np.ndarray
    """Its eigenvectors, as rows."""
    rank: int | None
    """From ``identifiability``, not from the spectrum."""
    impossible: tuple[str, ...]
    """No amount of data determines these."""
    boundary: tuple[str, ...]
    """These are at the end of their range, where the information does not apply. They are held there."""
    samples: float | None
    precision: float
    method: str
    simulated: int
    """The number of observations drawn."""
    simulation_error: float
    """The largest standard error of any of the standard errors, as a share of it; 0 for exact sums."""
    notes: tuple[str, ...]
    _chart: Chart
    _point: np.ndarray
    _axes: np.ndarray
    _inverse: Inverse
    _is_estimable: Callable[[Any], bool | None] | None

    _derived = ("standard_errors", "samples_needed", "weakest")

    @cached_property
    def _unit_errors(self) -> dict[str, float | None]:
        errors = np.linalg.norm(self._chart.reported_gradients(self._point) @ self._axes @ self._inverse.spread, axis=1)
        absent = {*self.impossible, *self.boundary}
        return {key: None if key in absent else error for key, error in zip(self.values, errors.tolist(), strict=True)}

    @property
    def standard_errors(self) -> dict[str, float | None]:
        """Expected from ``samples`` samples, or from one; ``None`` if impossible or on the boundary."""
        return self.standard_errors_at(self.samples or 1)

    def standard_errors_at(self, samples: float) -> dict[str, float | None]:
        root = math.sqrt(positive("samples", samples))
        return {key: None if error is None else error / root for key, error in self._unit_errors.items()}

    def standard_error(self, function: Any, samples: float | None = None) -> float | None:
        """The expected standard error of an expression in the parameters and entries; ``None`` if there is none."""
        _, gradient, expression = self._chart.linearized(function, self._point)
        if self._is_estimable and not self._is_estimable(expression):
            return None
        along, reach = gradient @ self._axes, np.abs(gradient) @ np.abs(self._axes)
        held = gradient.any() and np.linalg.norm(along) <= 1e-10 * np.linalg.norm(reach)
        named = str(expression) in (*self.impossible, *self.boundary)
        if held or named or np.linalg.norm(along @ self._inverse.blind) > 1e-3 * np.linalg.norm(along):
            return None
        number = positive("samples", self.samples or 1 if samples is None else samples)
        return float(np.linalg.norm(along @ self._inverse.spread)) / math.sqrt(number)

    @property
    def samples_needed(self) -> dict[str, int | None]:
        """For each name, the samples that give it a standard error of ``precision``; ``None`` if none do."""
        return {key: None if x is None else _needed(x, self.precision) for key, x in self._unit_errors.items()}

    def samples_for(self, precision: float, function: Any = None) -> int | None:
        """The samples that bring a standard error down to ``precision``; ``None`` if no number does.

        It is that of ``function``, a name or an expression, or else the largest among those that are estimable.
        """
        errors = self._unit_errors.values() if function is None else [self.standard_error(function, 1)]
        largest = max((error for error in errors if error is not None), default=None)
        return None if largest is None else _needed(largest, positive("precision", precision))

    @property
    def weakest(self) -> tuple[Direction, ...]:
        """Up to three visible directions, the one with the least information first."""
        visible = range(self._inverse.rank - 1, max(-1, self._inverse.rank - 4), -1)
        return tuple(Direction(self._named(self.directions[k]), float(self.spectrum[k])) for k in visible)

    def _named(self, direction: np.ndarray) -> dict[str, float]:
        largest = np.argsort(-np.abs(direction), kind="stable")[:5]
        direction = direction * np.sign(direction[largest[0]])
        return {self.parameters[k]: float(direction[k]) for k in largest if abs(direction[k]) > 0.1 * direction.max()}

    def report(self) -> Iterator[Block]:
        units, errors, needed = f"{self.per}s", self.standard_errors, self.samples_needed
        units += " of each cohort" if len(self._chart.model.cohorts) > 1 else ""
        possible = {key: number for key, number in needed.items() if number is not None}
        if possible:
            worst = max(possible, key=lambda key: errors[key] or 0)
            if self.samples:
                size = f"{self.samples:,.15g} {units}"
                yield f"With {size}, the largest standard error is {errors[worst]:.2g}, of {worst}."
            subject = "it" if self.samples else f"{worst}, the least well determined,"
            yield f"A standard error of {self.precision:g} for {subject} needs about {spoken(possible[worst])} {units}."
        if self.impossible:
            source = "one sequence" if self.per == "observation" else "these sequences"
            yield f"Impossible from {source}, at any sample size: {listing(self.impossible)}."
        if self.boundary:
            yield f"On the boundary, and held there: {listing(self.boundary)}."
        yield from self._table(errors, needed)
        for direction in self.weakest[: 1 + (len(self.parameters) > 3)]:
            error = 1 / math.sqrt(max(direction.information, 1e-300) * (self.samples or 1))
            source = "" if self.samples else f" from one {self.per}"
            yield f"A weak direction, with standard error {error:.2g}{source}: {direction}."
        if self.simulated:
            yield (
                f"The information is from {self.simulated:,} simulated observations. "
                f"The standard errors are themselves uncertain by up to {self.simulation_error:.1%}."
            )
        else:
            yield "The information is from exact sums over words."
        yield from self.notes

    def _table(self, errors: dict[str, float | None], needed: dict[str, int | None]) -> Iterator[Block]:
        names = list(self.values)
        shown = set(sorted(names, key=lambda key: -(errors[key] or 0))[:_SHOWN_ROWS])
        rows = []
        for key in filter(shown.__contains__, names):
            absent = "impossible" if key in self.impossible else "on the boundary"
            error, number = errors[key], needed[key]
            cells = (absent, absent) if error is None or number is None else (f"{error:.3g}", spoken(number))
            rows.append((key, self.values[key], *cells[not self.samples :]))
        header = ("standard error", f"{self.per}s for {self.precision:g}")
        yield Table(("parameter", "value", *header[not self.samples :]), rows)
        if len(names) > len(rows):
            yield f"{len(names) - len(rows):,} better determined ones are in standard_errors."


def _needed(unit_error: float, precision: float) -> int:
    return max(1, math.ceil(min(unit_error / precision, 1e150) ** 2 * (1 - 1e-12)))
