"""The invisible directions in closed form: the kernel of the Jacobian of the estimable combinations."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hmmident.algebra.budget import budgeted
from hmmident.algebra.expressions import Expression
from hmmident.algebra.linear import annihilator
from hmmident.algebra.polynomials import Polynomial, common_divisor
from hmmident.algebra.symbolic import RationalFunctions
from hmmident.equivalence.parametrized.cases import assumption_lines, formula
from hmmident.local.combinations.search import Group, symbolic_field
from hmmident.local.identifiability.design import Design
from hmmident.results import Block, Result, count, listing, result


@result
class Directions(Result):
    """Changes of the parameters that no probability sees to first order, wherever the model is defined."""

    parameters: tuple[str, ...]
    vectors: tuple[dict[str, Any], ...]
    """For each direction, its non-zero components, as polynomials in SymPy."""
    assumptions: tuple[Any, ...]
    """The directions are independent wherever none of these vanishes."""
    unresolved: tuple[str, ...]
    """The parameters whose directions were not found in time."""

    @property
    def complete(self) -> bool:
        """Whether they span all invisible directions at a generic point. A singular point has more."""
        return not self.unresolved

    @property
    def matrix(self) -> Any:
        """A SymPy matrix with a row for each direction and a column for each parameter."""
        import sympy

        entries = [vector.get(key, 0) for vector in self.vectors for key in self.parameters]
        return sympy.Matrix(len(self.vectors), len(self.parameters), entries)

    def report(self) -> Iterator[Block]:
        if self.complete:
            yield f"At generic values the model has {count(len(self.vectors), 'invisible direction')}."
        else:
            yield f"Time ran out: the directions that move {listing(self.unresolved)} are missing."
        for number, vector in enumerate(self.vectors, 1):
            yield f"Direction {number}:"
            yield from (formula(component, f"d {key} = ") for key, component in vector.items())
        yield from assumption_lines("They are independent and not zero where", self.assumptions)


def symbolic_directions(
    design: Design, functions: Sequence[Expression], groups: Sequence[Group], resolved: Sequence[Group], seconds: Any
) -> Directions:
    vectors: list[dict[str, Any]] = []
    assumptions: dict[Any, None] = {}
    unresolved = {key for group in groups for key in group.names}
    with budgeted(seconds, "Invisible directions") as budget:
        field = symbolic_field(design, budget)
        for done, group in enumerate(sorted(resolved, key=lambda group: len(group.names))):
            with budget.share(1 / (len(resolved) - done)):
                budget.step(f"a kernel in {len(group.names)} parameters")
                rows, scales = _kernel(field, functions, group)
                shown = [{key: field.to_sympy(x) for key, x in zip(group.names, row, strict=True) if x} for row in rows]
                assumptions |= dict.fromkeys(field.assumptions(scales))
                vectors += shown
                unresolved -= set(group.names)
    missing = tuple(key for key in design.names if key in unresolved)
    return Directions(design.names, tuple(vectors), tuple(assumptions), missing)


def _kernel(
    field: RationalFunctions, functions: Sequence[Expression], group: Group
) -> tuple[list[list[Polynomial]], list[Polynomial]]:
    """Polynomial rows, and the one entry that each has in a column where the others have none."""
    gradients = [field.scalar(f).gradient() for f in functions if not set(f.names).isdisjoint(group.names)]
    jacobian = field.array([[gradient.get(key, 0) for key in group.names] for gradient in gradients])
    rows, scales = [], []
    for vector in annihilator(field, *_eliminated(jacobian.reshape(-1, len(group.names)))):
        row, scale = field.cleared(vector)
        divisor = common_divisor(row)
        rows.append([entry / divisor for entry in row])
        scales.append(scale / divisor)
    return rows, scales


def _eliminated(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows that are the identity on some columns, and those. Short pivots keep the fractions small."""
    rows, pivots = list(matrix), dict[int, int]()
    while places := [(x.terms, j, i) for i, row in enumerate(rows) if i not in pivots for j, x in enumerate(row) if x]:
        _, column, chosen = min(places)
        pivots[chosen], unit = column, rows[chosen] / rows[chosen][column]
        rows = [unit if i == chosen else row - unit * row[column] for i, row in enumerate(rows)]
    return np.array([rows[i] for i in pivots]).reshape(-1, matrix.shape[1]), np.array(list(pivots.values()), dtype=int)
