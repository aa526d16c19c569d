"""A model's entries as functions of its parameters in floating point, and what each entry stands for."""

from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from hmmident.algebra.expressions import FLOATS, Expression, number
from hmmident.algebra.parser import parse
from hmmident.errors import ModelError, quoted, suggestion
from hmmident.models.blocks import ROW_TOTALS, Block
from hmmident.models.laws import Law
from hmmident.models.model import Model
from hmmident.models.parameters import Parametrization
from hmmident.models.precision import DOUBLE

Triples = tuple[np.ndarray, np.ndarray, np.ndarray]


class Chart:
    """The map from a vector of parameters to the vector of all entries, block after block.

    >>> from hmmident.models import HMM
    >>> chart = Chart(HMM([[1]], [["p^2", "*"]]))
    >>> chart.entries(np.array([0.5])).tolist(), chart.jacobian(np.array([0.5])).ravel().tolist()
    ([1.0, 0.25, 0.75], [0.0, 1.0, -1.0])
    """

    def __init__(self, model: Model, numeric: bool = False) -> None:
        self._numeric = numeric
        self._latest: dict[str, tuple[bytes, Any]] = {}
        self._map = parametrization = Parametrization(model)
        self.model, self.names, self.slices = model, parametrization.names, parametrization.slices
        self.size, self.expressions = parametrization.size, parametrization.expressions
        self.unknown = np.array(list(self.expressions), dtype=int)
        self.is_affine = all(
            entry.degree <= 1 and all(node.kind in ("name", "number", "sum", "product") for node in entry.nodes())
            for entry in set(self.expressions.values())
        )
        if self.is_affine:
            origin = [0.0] * len(self.names)
            self._offsets, self._slopes = parametrization.evaluate(origin), parametrization.jacobian(origin)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds that the entries and their derivatives take."""
        return 0 if self.is_affine else 4e3 * sum(len(list(entry.nodes())) for entry in set(self.expressions.values()))

    def entries(self, point: np.ndarray) -> np.ndarray:
        """All NaN where an expression is not defined."""
        if self.is_affine:
            rows, columns, slopes = self._slopes
            return self._offsets + np.bincount(rows, slopes * point[columns], self.size)
        return self._remembered("entries", self._evaluated, point)

    def _remembered(self, what: str, function: Callable[[np.ndarray], Any], point: np.ndarray) -> Any:
        """An optimizer asks about one point several times. The answer is shared, and must not be changed."""
        key, answer = self._latest.get(what, (None, None))
        if key != point.tobytes():
            _, answer = self._latest[what] = point.tobytes(), function(point)
        return answer

    def _evaluated(self, point: np.ndarray) -> np.ndarray:
        try:
            return self._map.evaluate(point.tolist())
        except (ArithmeticError, ValueError):
            return np.full(self.size, np.nan)

    def derivatives(self, point: np.ndarray) -> Triples:
        """The Jacobian's non-zero entries, as rows, columns and values."""
        return self._slopes if self.is_affine else self._remembered("derivatives", self._differentiated, point)

    def _differentiated(self, point: np.ndarray) -> Triples:
        try:
            return self._map.jacobian(point.tolist())
        except (ArithmeticError, ValueError):
            return self.unknown[:1], np.zeros(1, dtype=int), np.full(1, np.nan)

    def jacobian(
        self, point: np.ndarray, places: np.ndarray | None = None, own: np.ndarray | None = None
    ) -> np.ndarray:
        """The dense Jacobian, or its part for the entries ``places`` and the parameters ``own``."""
        rows, columns, slopes = self.derivatives(point)
        (rows, height), (columns, width) = _among(rows, places, self.size), _among(columns, own, len(self.names))
        dense = np.zeros((height + 1, width + 1))
        dense[rows, columns] = slopes
        return dense[:-1, :-1]

    def pull(self, point: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """A gradient in the entries, as one in the parameters."""
        rows, columns, slopes = self.derivatives(point)
        return np.bincount(columns, slopes * gradient[rows], len(self.names))

    def model_at(self, point: np.ndarray) -> Model:
        """The model with ``point`` as its values; if it came as ``numeric``, with those in place of the names."""
        model = self.model.without_values().with_values(
            dict(zip(self.names, point.tolist(), strict=True)), exact=DOUBLE
        )
        return model.at() if self._numeric else model

    def reported(self, point: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The names that reports speak of, in the order of the entries, and their values."""
        names, order = self._report_order
        remainders = self.entries(point)[list(self.remainders.values())]
        return names, np.concatenate([point, np.where(np.abs(remainders) < 1e-15, 0, remainders)])[order]

    def reported_gradients(self, point: np.ndarray) -> np.ndarray:
        remainders = self.jacobian(point, np.array(list(self.remainders.values()), dtype=int))
        return np.vstack([np.eye(len(point)), remainders])[self._report_order[1]]

    @cached_property
    def _report_order(self) -> tuple[list[str], np.ndarray]:
        first: dict[str, int] = dict(self.remainders)
        for place, entry in self.expressions.items():
            for key in entry.names:
                first.setdefault(key, place)
        names = [*self.names, *self.remainders]
        order = np.argsort([first.get(key, 0) for key in names], kind="stable")
        return [names[k] for k in order], order

    def linearized(self, function: Any, point: np.ndarray) -> tuple[float, np.ndarray, Expression]:
        """The value and the gradient of an expression in parameters and entries, and its form in parameters alone."""
        expression, column = parse(function), {key: k for k, key in enumerate(self.names)}
        places = {key: self._place(key) for key in expression.names if key not in column}
        entries, jacobian = self.entries(point), self.jacobian(point, np.array(list(places.values()), dtype=int))
        values = dict(zip(self.names, point.tolist(), strict=True)) | {k: float(entries[p]) for k, p in places.items()}
        gradient, rows = np.zeros(len(point)), dict(zip(places, jacobian, strict=True))
        try:
            for key, derivative in expression.gradient().items():
                row = rows[key] if key in rows else np.eye(1, len(point), column[key])[0]
                gradient += derivative.evaluate(values, FLOATS) * row
            value = float(expression.evaluate(values, FLOATS))
        except (ArithmeticError, ValueError):
            raise ModelError(f"{quoted(expression)} or its derivative is not defined at these values.") from None
        written = {key: self.expressions.get(p) or number(Fraction(self.constants[p])) for key, p in places.items()}
        return value, gradient, expression.substitute(written)

    def _place(self, key: str) -> int:
        for block in self.model.blocks:
            if key.startswith(block.name):
                for place in range(block.numbers.size):
                    if block.entry_name(place) == key:
                        return self.slices[block.name].start + place
        raise ModelError(f"{quoted(key)} is no parameter or entry of the model.{suggestion(key, self.names)}")

    def kind_of(self, expression: Expression) -> str:
        """The kind of an entry that is just this expression; "real" if there is none."""
        return next((str(self.kinds[k]) for k, entry in self.expressions.items() if entry == expression), "real")

    @property
    def given(self) -> np.ndarray:
        """The values that the model came with; NaN where it has none."""
        values = self.model.values
        return np.array([float(values.get(key, np.nan)) for key in self.names])

    def places(self, block: Block) -> np.ndarray:
        own = self.slices[block.name]
        return np.arange(own.start, own.stop).reshape(block.shape)

    @cached_property
    def is_unknown(self) -> np.ndarray:
        return np.isin(np.arange(self.size), self.unknown)

    @cached_property
    def kinds(self) -> np.ndarray:
        """The kind of each entry's block; the diagonal of a generator is "exit", and of a covariance "variance"."""
        kinds = np.empty(self.size, dtype="U13")
        for block in self.model.blocks:
            kinds[self.slices[block.name]] = block.kind
            if block.kind in ("rates", "covariance"):
                kinds[self.places(block).diagonal()] = "exit" if block.kind == "rates" else "variance"
        return kinds

    @cached_property
    def row_of(self) -> np.ndarray:
        """For each entry, a number for its row with a fixed sum. Row 0 holds the entries that are in none."""
        rows, first = np.zeros(self.size, dtype=int), 1
        for block in self.model.blocks:
            if block.kind in ROW_TOTALS:
                rows[self.slices[block.name].start + block.rows] = first + np.arange(len(block.rows))[:, None]
                first += len(block.rows)
        return rows

    @cached_property
    def constants(self) -> np.ndarray:
        """The entries that are numbers, and zero for the others."""
        return np.concatenate([np.asarray(block.numbers, dtype=float).ravel() for block in self.model.blocks])

    @cached_property
    def free_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The unknown entries of the rows of probabilities that nothing ties or bounds.

        Returns their places, the positions among those of the ones that are a parameter, and which parameter each is.
        """
        uses = Counter(key for entry in self.expressions.values() for key in entry.names)
        column, bounds = {key: k for k, key in enumerate(self.names)}, self.model.bounds
        rows: dict[int, list[int]] = {}
        for place in self.unknown[self.kinds[self.unknown] == "probabilities"].tolist():
            rows.setdefault(self.row_of[place], []).append(place)
        places: list[int] = []
        own: dict[int, int] = {}
        for row in rows.values():
            bare = {
                k: self.expressions[place].names[0]
                for k, place in enumerate(row)
                if self.expressions[place].kind == "name"
            }
            limits = (bounds.get(key, (0, 1)) for key in bare.values())
            private = all(uses[key] == 2 for key in bare.values()) and all(a <= 0 and b >= 1 for a, b in limits)
            if private and len(set(bare.values())) == len(bare) == len(row) - 1 > 0:
                own |= {len(places) + k: column[key] for k, key in bare.items()}
                places += row
        return np.array(places, dtype=int), np.array(list(own), dtype=int), np.array(list(own.values()), dtype=int)

    def leaves(self) -> Iterator[tuple[Law, int]]:
        """Each emission law without parts, with the first coordinate of an observation that it describes."""
        pending = [(law, 0) for chain in self.model.cohorts for step in chain.steps for law in step.laws]
        while pending:
            law, column = pending.pop()
            if not law.parts:
                yield law, column
            for part in law.parts:
                pending.append((part, column))
                column += len(part.coordinates) * (law.family == "independent")

    @cached_property
    def remainders(self) -> dict[str, int]:
        """The name and the place of each ``*`` that completes a row: reports speak of those as of parameters."""
        return {
            block.entry_name(place): self.slices[block.name].start + place
            for block in self.model.blocks
            for place in block.remainders.values()
            if block.expressions[place].names
        }


def _among(indices: np.ndarray, chosen: np.ndarray | None, size: int) -> tuple[np.ndarray, int]:
    """The position of each index among those ``chosen``, or else the number chosen; and that number."""
    if chosen is None:
        return indices, size
    positions = np.full(size, len(chosen))
    positions[chosen] = np.arange(len(chosen))
    return positions[indices], len(chosen)
