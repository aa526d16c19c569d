"""Label switching: the relabellings of states that keep a model within its own structure."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hmmident.algebra.budget import DEFAULT_SECONDS, Budget, budgeted
from hmmident.algebra.expressions import Expression
from hmmident.equivalence.parametrized.cases import formula
from hmmident.equivalence.symmetries.automorphisms import Group
from hmmident.equivalence.symmetries.relabelling import Table
from hmmident.errors import ModelError, UndecidedError
from hmmident.io import convert
from hmmident.models import Model
from hmmident.results import Block, Result, listing, result

MAX_ENTRIES = 250_000

_GENERATORS_SHOWN = 3
_PARAMETERS_SHOWN = 12


@result
class Relabelling(Result):
    """A permutation of the states, and the new values of the parameters that carry it out."""

    _derived: ClassVar = ("parameters",)

    permutations: Mapping[str, tuple[int, ...]]
    """New state i is old state ``permutation[i]``. Cohorts, and the times between transitions, each have their own."""
    _table: Table
    _permutation: np.ndarray

    @cached_property
    def _change(self) -> dict[str, Expression]:
        image = self._table.cells.image(self._permutation)
        change = None if image is None else self._table.induced(image, np.arange(len(image)), Budget())
        if not isinstance(change, dict):
            raise UndecidedError("The equations for this relabelling's change of parameters were not solved.")
        return change

    @property
    def permutation(self) -> tuple[int, ...] | None:
        """The permutation, if it is the same for all cohorts and times."""
        first, *others = set(self.permutations.values())
        return None if others else first

    @cached_property
    def parameters(self) -> dict[Any, Any]:
        """The new value of each parameter that changes, for SymPy's ``subs(..., simultaneous=True)``."""
        return {Expression("name", key).to_sympy(): value.to_sympy() for key, value in self._change.items()}

    def report(self) -> Iterator[Block]:
        moved = {title: order for title, order in self.permutations.items() if order != tuple(sorted(order))}
        orders = listing((f"{title} {order}" for title, order in moved.items()), 4)
        where = f"states {self.permutation}" if self.permutation else orders
        yield f"With the {where} in that order, {'the parameters become' if self._change else 'nothing changes.'}"
        for key, value in sorted(self._change.items())[:_PARAMETERS_SHOWN]:
            yield formula(value.to_sympy(), f"{key} -> ")
        if len(self._change) > _PARAMETERS_SHOWN:
            yield f"  and {len(self._change) - _PARAMETERS_SHOWN:,} more."


@result
class Symmetries(Result):
    """The group of relabellings that preserve a model's structure."""

    order: int
    """How many there are, the identity included; a lower bound unless ``complete``."""
    solutions: int | None
    """How many different models they make of one: of the model at its values, or of a generic one."""
    generators: tuple[Relabelling, ...]
    complete: bool
    reason: str
    """What is missing, unless ``complete``."""
    _table: Table

    def relabellings(self) -> Iterator[Relabelling]:
        """Every product of the generators, the identity first. There may be too many to list."""
        queue = [np.arange(len(self._table.cells.layers))]
        seen = {queue[0].tobytes()}
        for permutation in queue:
            yield _relabelling(self._table, permutation)
            for product in (permutation[generator._permutation] for generator in self.generators):
                if product.tobytes() not in seen:
                    seen.add(product.tobytes())
                    queue.append(product)

    def report(self) -> Iterator[Block]:
        if not self.complete:
            yield f"The number of relabellings that preserve the structure is at least {_number(self.order)}."
            yield self.reason
        elif self.order == 1:
            yield "No relabelling of the states preserves the structure, so there is no label switching."
        else:
            yield (
                f"The structure is preserved by {_number(self.order)} relabellings of its states. "
                f"The number of equivalent solutions that they give is {_number(self.solutions or 0)}."
            )
        for generator in self.generators[:_GENERATORS_SHOWN]:
            yield from generator.report()
        if len(self.generators) > _GENERATORS_SHOWN:
            yield f"The other {len(self.generators) - _GENERATORS_SHOWN:,} generators are in .generators."
        if self.order > 1 and self._table.model.bounds:
            yield "The model's bounds were not applied, and may rule some of these out."
        yield "This counts relabellings only: other values of the parameters may give the same process too."


def symmetries(
    model: Any, zeros: str = "structural", *, time_limit: float | None = DEFAULT_SECONDS, rng: Any = None
) -> Symmetries:
    """The relabellings of states under which a model keeps its zeros, fixed numbers and ties.

    Each comes with the change of parameters that it induces. A model of numbers alone stands for the structure in which
    its non-zero entries, or all with ``zeros="estimated"``, are unknown.

    >>> import hmmident as hi
    >>> (swap,) = symmetries(hi.HMM([["1-p", "p"], ["p", "1-p"]], [["k", "1-k"], ["1-k", "k"]])).generators
    >>> swap.permutation, swap.parameters
    ((1, 0), {k: 1 - k})
    >>> symmetries(hi.builders.free(10, 2)).order
    3628800
    """
    source: Model = convert(model)
    if (entries := sum(block.numbers.size for block in source.blocks)) > MAX_ENTRIES:
        raise ModelError(f"The model has {entries:,} entries; the limit for symmetries is {MAX_ENTRIES:,}.")
    undecided = False

    def accept(image: np.ndarray, among: np.ndarray) -> bool:
        nonlocal undecided
        change = table.only_stars or table.induced(image, among, budget)
        is_partial = len(among) < len(image)
        undecided |= change is None and not is_partial
        return change is not False and (change is not None or is_partial)

    with budgeted(time_limit, "Relabellings") as budget:
        table = Table(source.freed(zeros=zeros), np.random.default_rng(rng))
        group, stabilizer = (Group(cells, accept, budget) for cells in (table.cells, table.cells_at_values()))
        with budget.share(1):
            group.search()
            stabilizer.search()
    reason = "" if stabilizer.complete else f"The search stopped at its time limit of {time_limit} s."
    if undecided:
        reason = "Some others could not be decided: their equations in the parameters were not solved."
    generators = tuple(_relabelling(table, order) for order in group.generators)
    solutions = None if reason else group.order // stabilizer.order
    return Symmetries(group.order, solutions, generators, not reason, reason, table)


def _relabelling(table: Table, permutation: np.ndarray) -> Relabelling:
    orders = {title: tuple((permutation[states] - states.start).tolist()) for title, states in table.layers}
    return Relabelling(orders, table, permutation)


def _number(value: int) -> str:
    return f"{value:,}" if value < 10**15 else f"{Decimal(value):.3e}"
