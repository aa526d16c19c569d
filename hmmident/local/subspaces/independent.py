"""Candidates for an HMM, with transition matrix T and the emissions of each letter on the diagonal of D[y].

Let S be the span of the rows ``R D[y]``. A direction is invisible exactly when T moves by ``A T - T A + C`` with
``S C O = 0``, and ``R (dD[y] + D[y] A - A D[y]) T O = 0``. That equation is linear in the emissions, so a basis of the
letters is enough, and it determines dD from A. One letter already leaves few A to try.
"""

from functools import cached_property

import numpy as np

from hmmident.algebra import linear
from hmmident.algebra.fields import Array
from hmmident.algebra.floating import CLEAR_GAP
from hmmident.errors import UndecidedError
from hmmident.local.subspaces.products import between, commutator, factors, orthogonal_to, outer
from hmmident.local.subspaces.rows import Rows, combinations, product, relations, require_room, span
from hmmident.local.subspaces.solutions import Candidates, Solutions
from hmmident.local.subspaces.tangent import Frame, Point

_AFFORDABLE = 2_000_000
_SMALL_ERROR = 1e-7
"""In floats, past this error all A are tried outright, if they have no more entries than are affordable."""


class Equation:
    """The equation between two frames in the place of R and O."""

    def __init__(self, point: Point, left: Frame, right: Frame) -> None:
        assert point.system.emission is not None
        self.point, self.field, self.size, self.left, self.right = point, point.field, point.layout.states, left, right
        self.noise = point.noise_between(left, right)
        self.letters, self.mixing = self._basis((point.system.emission - point.system.emission[0]).T)
        self.onward = self._basis(right.rows @ point.system.matrices.T)[0]

    def _basis(self, rows: Array) -> tuple[Array, Array]:
        """Few rows and a matrix that takes them to ``rows``. In floats, weak directions stay weak."""
        if self.field.exact:
            basis, pivots = self.field.rref(rows)
            return basis, rows[:, pivots]
        mixing, values, basis = np.linalg.svd(rows, full_matrices=False)
        kept = values > self.point.rounding / CLEAR_GAP
        return values[kept, None] * basis[kept], mixing[:, kept]

    @cached_property
    def emitted(self) -> Frame:
        """S."""
        point, rows = self.point, self.left.rows
        if len(rows) == self.size or point.states.is_invertible(point.whole.rows):
            return self.left
        images = (self.letters[:, None] * rows).reshape(-1, self.size)
        return point.frame(span(self.field, Rows(np.concatenate([rows, images]), self.noise)).array)

    @cached_property
    def _units(self) -> Rows:
        """``R dD T O`` for a unit change of each state's emission."""
        require_room(self.size, len(self.left.rows) * len(self.onward))
        return Rows((self.left.rows.T[:, :, None] * self.onward.T[:, None]).reshape(self.size, -1), self.noise)

    @cached_property
    def _absorbed(self) -> Rows:
        return span(self.field, self._units)

    def _coordinates(self, rows: Array) -> Array:
        basis = self._absorbed.array
        return rows[:, self.field.nonzero(basis).argmax(axis=1)] if self.field.exact else rows @ basis.T

    def _needed(self, changes: Array, letter: Array) -> Array:
        """``R (A D - D A) T O`` for flat A."""
        weighted = changes.reshape(-1, self.size, self.size) * (letter - letter[:, None])
        return between(self.field, self.left.rows, weighted, self.onward)

    def _rests(self, changes: Array, letter: Array) -> Array:
        """What no change of the emissions makes up for."""
        needed = self._needed(changes, letter)
        return needed - self._coordinates(needed) @ self._absorbed.array

    def _emission_changes(self, changes: Array) -> Array:
        """How the emission matrix best follows each A, flat."""
        field, shape = self.field, (len(changes), self.size * len(self.mixing))
        if not len(changes) or not len(self.letters):
            return field.zeros(shape)
        units = self._coordinates(self._units.array).T
        lift = linear.solve(field, units, field.eye(len(units))) if field.exact else np.linalg.pinv(units, rcond=0)
        assert lift is not None
        columns = [self._coordinates(self._needed(changes, letter)) @ lift.T for letter in self.letters]
        return (np.stack(columns, axis=2).reshape(-1, len(columns)) @ self.mixing.T).reshape(shape)

    def followed(self, tried: Array) -> tuple[Array, Array, Array]:
        """Combinations of some A that hold all solutions, the emissions' changes, and what must still cancel.

        Floats leave all of that for one decision with the other conditions, since a chain of them multiplies errors.
        """
        if self.field.exact or not len(tried):
            for letter in self.letters:
                if len(tried):
                    tried = combinations(self.field, Rows(tried), Rows(self._rests(tried, letter))).array
            return tried, self._emission_changes(tried), tried[:, :0]
        both = np.linalg.qr(np.hstack([tried, self._emission_changes(tried)]).T)[0].T
        tried = both[:, : self.size**2]
        rests: Array = tried[:, :0].T
        for letter in self.letters:
            rests = np.linalg.qr(np.concatenate([rests, self._rests(tried, letter).T]), mode="r")
        return tried, both[:, self.size**2 :], rests.T

    def unseen_emissions(self) -> Rows:
        """The changes of the emission matrix alone that solve the equation, flat."""
        states = Rows(self.left.rows[:0]) if len(self.left.rows) == self.size else relations(self.field, self._units)
        if not len(states.array):
            return Rows(self.field.zeros((0, self.size * len(self.mixing))))
        letters = np.diff(np.eye(len(self.mixing), dtype=np.int64), axis=0)
        return Rows(outer(states.array, span(self.field, Rows(self.field.array(letters))).array), states.error)


def _with_zero_sums(equation: Equation, changes: Array) -> Array:
    """Flat matrices, with the diagonal that makes their rows sum to zero."""
    size, changes = equation.size, changes.copy()
    sums = product(equation.field, changes.reshape(len(changes) * size, size), equation.field.ones((size, 1)))
    changes[:, :: size + 1] = changes[:, :: size + 1] - sums.reshape(len(changes), size)
    return changes


def _links(equation: Equation, pairs: np.ndarray) -> Array:
    """For each marked pair of different states, the A that links them alone."""
    places = np.flatnonzero(pairs & ~np.eye(equation.size, dtype=bool))
    require_room(len(places), pairs.size)
    units = np.zeros((len(places), pairs.size), dtype=np.int64)
    units[np.arange(len(places)), places] = 1
    units[np.arange(len(places)), places // equation.size * (equation.size + 1)] = -1
    return equation.field.array(units)


def _unseen_factors(equation: Equation) -> tuple[list[tuple[Array, Array]], float]:
    """Columns and rows whose products H have ``R H T O = 0``, and their error. Those of A that vanish between S and O
    are left out."""
    point, pairs, error = equation.point, [], 0.0
    if len(equation.emitted.rows) > len(equation.left.rows):
        pairs, error = [(point.complement(equation.left), point.whole.rows)], equation.noise
    if not point.states.is_invertible(equation.right.rows):
        kernel = relations(point.field, Rows(equation.onward.T, point.noise_between(equation.right)))
        pairs, error = [*pairs, (point.whole.rows, kernel.array)], error + kernel.error
    return pairs, error


def _by_one_letter(equation: Equation, limit: int) -> tuple[Array, Rows] | None:
    """A that solve the equation outright, and others to try; ``None`` if they are more than ``limit``.

    Off the diagonal, ``D A - A D`` is A times the differences of D. So A is an unseen H over those, where they are not
    zero.
    """
    field, size, states = equation.field, equation.size, equation.point.states
    (pairs, error), same = _unseen_factors(equation), states.labels == states.labels[:, None]
    alike = same if field.exact or states.has_clear_labels else np.eye(size, dtype=bool)
    quotients, near = field.zeros((0, size * size)), same
    if pairs and len(equation.letters):
        letter = field.array(np.arange(1, len(equation.letters) + 1)) @ equation.letters
        differences = letter - letter[:, None]
        near = same | (~field.nonzero(differences) if field.exact else np.abs(differences) <= np.ptp(letter) / size)
    if near.sum() - size + 2 * sum(len(columns) * len(rows) for columns, rows in pairs) > limit:
        return None
    if not near.all() and pairs:
        quotients = np.concatenate([outer(*pair) for pair in pairs])
        differences[near] = 1
        quotients = quotients * (field.array(~near) / differences).ravel()
        if not field.exact:
            _, values, basis = np.linalg.svd(quotients * np.ptp(letter), full_matrices=False)
            quotients = basis[values > error * size + 1e-12]
        quotients = _with_zero_sums(equation, span(field, Rows(quotients)).array if field.exact else quotients)
    others = np.concatenate([_links(equation, near & ~alike), quotients])
    return _links(equation, alike), Rows(others, error * size)


def _changes_of_basis(equation: Equation) -> tuple[Array, Rows]:
    """A that solve the equation outright, and others to try, as few as can be had accurately."""
    columns, rows = factors(equation.point, equation.emitted, equation.right, False)
    count = len(columns) * len(rows)
    affordable = not equation.field.exact and count * equation.size**2 <= _AFFORDABLE
    try:
        found = _by_one_letter(equation, count)
    except UndecidedError:
        found = None
    if found and not (affordable and found[1].error > _SMALL_ERROR):
        return found
    return (tried := outer(columns, rows))[:0], Rows(tried)


def _missed(equation: Equation) -> tuple[Array, Rows]:
    """In the place of a change of basis: the A that vanish on R, which stand for a C that does."""
    point = equation.point
    columns = point.complement(equation.left)[: 0 if len(equation.emitted.rows) == len(equation.left.rows) else None]
    return (tried := outer(columns, orthogonal_to(point, equation.right, point.system.final)))[:0], Rows(tried)


def candidates(point: Point, left: Frame, right: Frame, with_basis: bool) -> Candidates:
    """The A come first; unless ``with_basis``, only those that ``left`` misses. Then the C, and unseen emissions."""
    field, layout, size, equation = point.field, point.layout, point.layout.states, Equation(point, left, right)
    plain, tried = _changes_of_basis(equation) if with_basis else _missed(equation)
    (followed, following, rests), unseen = equation.followed(tried.array), equation.unseen_emissions()
    changes, own = np.concatenate([plain, followed]), slice(len(plain), len(plain) + len(followed))
    matrices = changes.reshape(len(changes), size, size)
    shifts, emitted = commutator(field, matrices, point.system.matrices), equation.emitted
    moves = [
        shifts,
        outer(point.complement(emitted), orthogonal_to(point, point.whole, point.system.final)),
        outer(emitted.dual, point.complement(right)),
    ]
    moving, error = sum(map(len, moves)), equation.noise + tried.error + unseen.error
    require_room(moving + len(unseen.array), len(layout.support) + rests.shape[1])
    rows = field.zeros((moving + len(unseen.array), len(layout.support) + rests.shape[1]))
    rows[:moving, : size * size], rows[own, size * size :] = np.concatenate(moves), np.hstack([following, rests])
    rows[moving:, size * size : len(layout.support)] = unseen.array
    starts = between(field, point.system.start[None], matrices, right.rows)
    # An A is idle if it moves no emission, and a part C undoes what it does to the transition matrix.
    effects = between(field, emitted.rows, shifts.reshape(matrices.shape), right.rows)
    idle = Solutions(field, Candidates(Rows(np.hstack([effects, rows[: len(shifts), size * size :]]), error), starts))
    conditions = Rows(np.delete(rows, layout.places, axis=1), error)
    return Candidates(conditions, starts, listed=rows[:, layout.places], idle=idle.count)
