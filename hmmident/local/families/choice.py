"""Choosing generators: indicators of symbols and of single entries that complete the invisible space to a basis."""

from itertools import islice

import numpy as np

from hmmident.algebra import linear
from hmmident.algebra.echelon import Echelon
from hmmident.algebra.fields import Array
from hmmident.algebra.modular import Modular
from hmmident.errors import UndecidedError
from hmmident.local.families import constructions
from hmmident.local.subspaces import equations
from hmmident.local.subspaces.functions import Functions
from hmmident.local.subspaces.products import commutators, factors
from hmmident.local.subspaces.rows import pivots, require_room
from hmmident.local.subspaces.space import Subspace
from hmmident.local.subspaces.tangent import Frame, Point, Tangent

_CLOSED_FORM_FROM = 300
"""Entries from which a regular model gets the closed form, which needs no elimination but is harder to read."""


def observable_symbols(tangent: Tangent) -> np.ndarray:
    """Symbols whose indicators are a basis of the functions of the symbol modulo N. There are l' of them.

    None is invisible: its own mean would move at the rate of its asymptotic variance.
    """
    layout = tangent.layout
    if layout.full:
        return np.arange(layout.letters - 1)
    require_room(layout.rows + layout.letters, layout.size)
    trivial = np.concatenate([layout.shifts, layout.coboundaries(np.eye(layout.states, dtype=np.int64))])

    def independent(field: Modular) -> np.ndarray:
        echelon = Echelon(field, layout.size)
        echelon.extend(field.array(trivial))
        return echelon.extend(field.array(layout.symbol_indicators))

    return max((independent(Modular.random(tangent.rng)) for _ in range(2)), key=len)


def _preference(point: Point) -> np.ndarray:
    """How gladly each entry goes without a generator: the last of each row most, as in Examples 1 and 2."""
    layout = point.layout
    preference = 0.25 + 0.05 * np.arange(layout.size) / layout.size
    preference[layout.last_in_row] = 1
    return preference


def _on_states(point: Point, frame: Frame) -> tuple[Frame, np.ndarray]:
    """The basis of a frame's space that is the identity on some states, and those states."""
    size = len(frame.rows)
    states = pivots(point.field, frame.rows, size, np.ones(point.layout.states))
    rows = (
        linear.inverse(point.field, frame.rows[:, states])
        if point.field.exact
        else np.linalg.inv(frame.rows[:, states])
    )
    return Frame(rows @ frame.rows, point.whole.rows[states]), states


def _between_spaces(point: Point, functions: Array) -> tuple[Array, np.ndarray]:
    """Without zeros, few entries already give every ``R B[y] O`` and every row sum: r rows and o columns of each
    letter's matrix, and one entry in each other row. All that observations see of B depends on those two.

    Returns the invisible directions and ``functions`` in terms of these entries, and the entries.
    """
    (left, sources), (right, targets) = _on_states(point, point.reachable), _on_states(point, point.observable)
    layout, field = point.layout, point.field
    others, coordinates = np.delete(np.arange(layout.states), sources), layout.coordinates["joint"]
    sums = (functions @ field.array(layout.row_indicators.T))[:, others]
    rest = functions.copy()
    singles = coordinates[-1, others, targets[-1]]
    rest[:, singles] = rest[:, singles] - sums
    images = (left.rows @ rest.reshape(-1, layout.states, layout.states)) @ right.rows.T
    hidden = commutators(point, left, right, *factors(point, left, right, point.fixed))
    parts = [hidden, field.zeros((len(hidden), len(others)))], [images.reshape(len(functions), -1), sums]
    places = np.append(coordinates[np.ix_(np.arange(layout.letters), sources, targets)], singles)
    return np.concatenate([np.concatenate(part, axis=1) for part in parts]), places


def _entries_to_keep(invisible: Subspace, point: Point, symbols: np.ndarray) -> np.ndarray:
    """The entries that are left when one is set aside for each invisible, trivial or already chosen direction."""
    layout = point.layout
    require_room(layout.rows + len(symbols), layout.size)
    functions = [layout.shifts, layout.coboundaries(equations.cuts(point)), layout.symbol_indicators[symbols]]
    taken = equations.directions(point, np.concatenate(functions))
    if layout.full and not layout.independent:
        rows, candidates = _between_spaces(point, taken)
        dimension = len(rows)
    else:
        hidden, dimension = equations.invisible(point).spanning().array, invisible.require_dimension()
        # In floats, a row that should be zero would be scaled up to noise.
        hidden = hidden if point.field.exact or len(hidden) == dimension else invisible.rows(point).array
        rows, candidates, dimension = np.concatenate([hidden, taken]), np.arange(layout.size), dimension + len(taken)
    return np.delete(candidates, pivots(point.field, rows, dimension, _preference(point)[candidates]))


def local_dimension(invisible: Subspace) -> int:
    layout = invisible.tangent.layout
    return layout.size - layout.rows - invisible.require_dimension()


def choose_generators(invisible: Subspace) -> Functions:
    """A basis of the functions modulo N and the invisible directions, the functions of the symbol first."""
    tangent, dimension = invisible.tangent, local_dimension(invisible)
    layout = tangent.layout
    if layout.full and layout.independent and dimension == layout.size - layout.rows:
        return constructions.example(layout)
    if layout.size >= _CLOSED_FORM_FROM and (closed := constructions.with_symbols_first(tangent)) is not None:
        return closed
    symbols = observable_symbols(tangent)
    for point in islice(tangent.points(), 5):
        # Independence modulo a prime proves independence; a prime that loses rank gives another count.
        kept = _entries_to_keep(invisible, point, symbols)
        if len(symbols) + len(kept) == dimension:
            return Functions.indicators(layout, symbols, kept)
    raise UndecidedError("No set of generators matched the local dimension. Give more digits, or fractions.")
