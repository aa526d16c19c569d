"""The classification of two-state models in sections 6 and 8, with the points that the paper misses."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError
from hmmident.local.families.choice import local_dimension
from hmmident.local.families.constructions import example
from hmmident.local.subspaces.analysis import invisible_space, trivial_space
from hmmident.local.subspaces.functions import Functions
from hmmident.local.subspaces.layout import Layout
from hmmident.local.subspaces.tangent import Point, tangent_space
from hmmident.models.model import public
from hmmident.results import Block, Result, Table, count, result

_GENERAL = {
    (2, 2): ("regular", "6.1.1 and 6.2.1"),
    (2, 1): ("the states have the same future", "6.1.2 and 6.2.2"),
    (1, 2): ("no word changes the law of the state", None),
    (1, 1): ("the states have the same future, and no word changes their law", None),
}
_INDEPENDENT = {
    (True, True): ("regular", "8.1"),
    (False, True): ("the transition matrix has equal rows", "8.2, first case"),
    (True, False): ("the states emit alike", "8.2, second case"),
    (False, False): ("the transition matrix has equal rows, and the states emit alike", "8.2, third case"),
}


@result
class TwoStateCase(Result):
    """Where a two-state model falls in sections 6 and 8."""

    case: str
    section: str | None
    """``None`` for the points that the paper leaves out."""
    dimension: int
    printed_dimension: int | None
    """What the paper's case distinction gives; ``None`` for Y-indexed matrices with a fixed start."""
    generators: Functions
    same_future: tuple[Any, ...]
    """For each symbol, the difference (71). All vanish exactly when the observable space is a line."""
    same_law: tuple[Any, ...]
    """For each symbol, the determinant of p and ``p M[y]``. All vanish exactly when the reachable space is a line."""

    def report(self) -> Iterable[Block]:
        place = f"section {self.section}" if self.section else "not in the paper"
        yield f"Case: {self.case} ({place}). The local dimension is {self.dimension}."
        if self.printed_dimension not in (None, self.dimension):
            yield f"The paper has {count(self.printed_dimension or 0, 'dimension')} here."
        yield Table((), [(f"g{k + 1}", self.generators.describe(k)) for k in range(self.dimension)])


def _candidates(layout: Layout) -> Functions:
    """The symbols; as in (80), the symbols from state 0; the symbols into state 0, which (80) lacks; single entries."""
    symbols = layout.symbol_indicators[:-1]
    rows = np.concatenate([symbols, symbols * (layout.source == 0), symbols * (layout.target == 0)])
    return Functions.from_rows(layout, QQ, QQ.array(rows)) + Functions.indicators(layout, [], range(layout.size))


def _place(point: Point) -> tuple[str, str | None, int | None]:
    """The case, its section, and the dimension that the paper gives."""
    letters, reachable, observable = point.layout.letters, len(point.reachable.rows), len(point.observable.rows)
    if not point.layout.independent:
        return *_GENERAL[reachable, observable], None if point.fixed else 2 * observable * (letters - 1)
    gap = point.system.matrices[0, :1] - point.system.matrices[1, :1]
    invertible = bool(point.field.nonzero(gap).any() if point.field.exact else abs(gap[0]) > point.rounding)
    moved = point.fixed and reachable == observable == 2
    printed = 2 * letters if invertible and observable == 2 else 2 * letters - 2 + moved
    return *_INDEPENDENT[invertible, observable == 2], printed


def two_state_case(model: Any, *, rng: Any = None) -> TwoStateCase:
    """Classify a two-state model without zeros, of numbers or symbols, and give its generators.

    >>> import hmmident as hi
    >>> found = two_state_case(hi.HMM([[0.5, 0.5]] * 2, [[0.5, 0.5]] * 2))
    >>> found.section, found.dimension, found.printed_dimension
    ('8.2, third case', 1, 2)
    """
    tangent = tangent_space(model, rng)
    layout, point, invisible = tangent.layout, tangent.own, invisible_space(tangent)
    if layout.states != 2 or layout.letters < 2 or not layout.full:
        raise ModelError("Sections 6 and 8 are about two states, two or more symbols and no zeros. Use subspaces.")
    dimension, candidates = local_dimension(invisible), example(layout) if layout.independent else _candidates(layout)
    generators = candidates.select((trivial_space(tangent) + invisible).independent(candidates))
    system, (case, section, printed) = point.system, tangent.measure(_place)
    emitted, after = system.joint @ system.final, system.forward(system.start[None])[:, 0]
    equations = emitted[:, 0] - emitted[:, 1], after[:, 1] * system.start[:1] - after[:, 0] * system.start[1:]
    futures, laws = (tuple(public(point.field, values).tolist()) for values in equations)
    return TwoStateCase(case, section, dimension, printed, generators, futures, laws)
