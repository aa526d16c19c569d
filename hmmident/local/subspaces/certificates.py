"""Evidence about one direction: its parts A and C if it is invisible, and a word that it moves if it is not."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from hmmident.algebra import linear
from hmmident.algebra.chains import is_irreducible
from hmmident.algebra.fields import Array
from hmmident.algebra.floating import CLEAR_GAP
from hmmident.algebra.modular import Modular
from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError
from hmmident.geometry.arrays import log
from hmmident.geometry.perron import perron
from hmmident.local.subspaces.functions import Functions
from hmmident.local.subspaces.products import commutators, factors
from hmmident.local.subspaces.space import Subspace
from hmmident.local.subspaces.tangent import Point
from hmmident.models.model import public
from hmmident.models.system import System
from hmmident.results import Block, Result, decided, result, shown


def representative(point: Point, direction: Array) -> Array:
    """Lemma 8, in the m-representation: the member of G_1 that differs from ``direction`` by one of N."""
    layout, field, transition = point.layout, point.field, point.system.transition
    sums = field.array(layout.row_indicators[: layout.states]) @ direction
    if not field.exact and is_irreducible(point.system.pattern):
        chain = perron(log(transition))
        potential, constant = chain.poisson(sums), chain.stationary @ sums
    else:
        equation = np.concatenate([field.eye(layout.states) - transition, field.ones((layout.states, 1))], axis=1)
        if (solution := linear.solve(field, equation, sums)) is None:
            raise ModelError(
                "The function has different means on the chain's closed classes, so it has no representative in G1. "
                "Give one whose mean is zero in every row."
            )
        potential, constant = solution[:-1], solution[-1:]
    change = potential[layout.target] - potential[layout.source] - constant
    return direction + change * point.entries * field.array(layout.moves)


def _start_change(point: Point, change: Array) -> Array:
    """The derivative of the start: zero, or that of the stationary law."""
    system, field = point.system, point.field
    if point.fixed:
        return field.zeros(system.size)
    inflows = system.start @ change.sum(axis=0)
    if not field.exact and is_irreducible(system.pattern):
        return perron(log(system.transition)).stationary_response(inflows[:, None])[:, 0]
    balance = (field.eye(system.size) - system.transition + system.start).T
    return linear.solve(field, balance, inflows) if field.exact else np.linalg.solve(balance, inflows)


def derivative_system(point: Point, change: Array) -> System:
    """The system whose value on a word is the derivative of that word's probability."""
    system, field = point.system, point.field
    matrices = linear.block_diagonal(field, system.joint, system.joint)
    matrices[:, : system.size, system.size :] = change
    start = np.concatenate([system.start, _start_change(point, change)])
    return System(field, start, matrices, None, np.concatenate([field.zeros(system.size), system.final]))


def _shortest_word(slopes: System) -> list[int] | None:
    span = slopes.reachable()
    for length, level in enumerate(span):
        if (moved := slopes.field.nonzero(level.vectors @ slopes.final)).any():
            return span.word(length, int(moved.argmax()))[::-1]
    return None


def _clearest_word(slopes: System, noise: float) -> list[int]:
    """The first word whose derivative stands clear of the noise; if there is none, the one that comes nearest."""
    basis = np.zeros((0, slopes.size))
    best: tuple[float, list[int]] = 0.0, []
    queue: deque[tuple[list[int], np.ndarray]] = deque([([], slopes.start)])
    while queue and best[0] <= CLEAR_GAP * noise:
        word, row = queue.popleft()
        if not (size := np.abs(row).sum()):
            continue
        row = residual = row / size
        best = max(best, (abs(row @ slopes.final), word))
        for _ in range(2):
            residual = residual - basis @ residual @ basis
        if (length := np.linalg.norm(residual)) > noise:
            basis = np.vstack([basis, residual / length])
            queue.extend(([*word, letter], row @ matrix) for letter, matrix in enumerate(slopes.matrices))
    return best[1]


def _exact_similarity(point: Point, change: Array) -> Array:
    """The A that maps each basis column ``M[w] 1`` of O to its derivative."""
    system, field = point.system, point.field
    levels, slopes = system.observable().complete().levels, [field.zeros((1, system.size))]
    for before, level in pairwise(levels):
        images = system.backward(slopes[-1]) + (change @ before.vectors.T).swapaxes(1, 2)
        slopes.append(images[level.letters, level.parents])
    transposed: Any = linear.solve(field, np.concatenate([level.vectors for level in levels]), np.concatenate(slopes))
    return transposed.T - system.start @ transposed.T if point.fixed else transposed.T


def _nearest_similarity(point: Point, change: Array) -> Array:
    frames = point.reachable, point.observable
    columns, rows = factors(point, *frames, point.fixed)
    image = (frames[0].rows @ change @ frames[1].rows.T).ravel()
    weights = np.linalg.lstsq(commutators(point, *frames, columns, rows).T, image)[0]
    return columns.T @ weights.reshape(len(columns), len(rows)) @ rows


@result
class Certificate(Result):
    """Why a direction is invisible or not. ``change`` is the derivative of ``joint`` along it.

    If it is invisible, ``change[y] = A @ joint[y] - joint[y] @ A + C[y]``, where the rows of A sum to zero, a fixed
    start annihilates A, and ``R C[y] O = 0``. If not, the probability of ``word`` has the derivative ``slope``.
    """

    invisible: bool | None
    change: np.ndarray
    A: np.ndarray | None
    C: np.ndarray | None
    word: tuple[Any, ...] | None
    slope: Any
    _point: Point
    _parts: tuple[Any, ...]

    def __bool__(self) -> bool:
        return decided(self.invisible, "whether the direction is invisible")

    def verify(self) -> bool:
        """Recheck the evidence by matrix products. An undecided answer has none."""
        point, (change, evidence) = self._point, self._parts
        system, field, scale = point.system, point.field, 1.0 if point.field.exact else np.abs(change).max()

        def vanishes(array: Array) -> bool:
            if field.exact:
                return not np.any(field.nonzero(array))
            return bool(np.abs(array).max() <= CLEAR_GAP * point.noise * max(scale, np.abs(evidence).max()))

        if not self.invisible:
            if self.invisible is None:
                return False
            row, slope = system.start, _start_change(point, change)
            for letter in evidence:
                row, slope = row @ system.joint[letter], slope @ system.joint[letter] + row @ change[letter]
            return bool(np.any(slope @ system.final != 0))
        rest = _remainder(point, change, evidence)
        hidden = (point.reachable.rows @ rest) @ point.observable.rows.T
        held = not point.fixed or vanishes(system.start @ evidence)
        return held and vanishes(evidence @ system.final) and vanishes(hidden)

    def report(self) -> Iterable[Block]:
        if self.invisible is None:
            yield "Undecided: the direction's effect is too near the model's rounding."
        elif self.invisible:
            yield "The direction is invisible: it moves no word's probability to first order."
            yield "It is A M[y] - M[y] A + C[y]: a change of the states' basis, and a part C that no word reaches."
        else:
            slope = shown(self.slope)
            yield f"The direction is visible: the probability of the word {self.word} has the derivative {slope}."


def read_change(space: Subspace, function: Functions, representation: str) -> tuple[Point, Array]:
    """The point in whose arithmetic a direction can be examined, and the direction as a member of G_1."""
    point = space.tangent.field_for(function.field).own
    given = point.as_direction(function.dense(point.field), representation)[0]
    direction = representative(point, given)
    if representation == "m":
        sums = point.field.array(point.layout.row_indicators) @ given
        slack = CLEAR_GAP * point.rounding
        if (point.field.nonzero(sums) if point.field.exact else np.abs(sums) > slack * np.abs(given).max()).any():
            raise ModelError("A change of the entries must keep every row's sum at 1.")
    if not point.field.exact and np.abs(direction).max() <= point.rounding * np.abs(given).max():
        direction = 0 * direction
    return point, direction


def _remainder(point: Point, change: Array, similarity: Array) -> Array:
    """The part C."""
    return change - (similarity @ point.system.joint - point.system.joint @ similarity)


def _exact_evidence(point: Point, change: Array, rng: np.random.Generator) -> tuple[Array, list[int] | None]:
    """The part A of an invisible change, or a shortest word that the change moves."""
    slopes = derivative_system(point, change)
    if point.field is QQ:
        # A derivative that is not zero modulo a prime is not zero, and is found without large fractions.
        with suppress(ZeroDivisionError):
            if word := _shortest_word(slopes.to(Modular.random(rng))):
                return None, word
    similarity = _exact_similarity(point, change)
    seen = (point.reachable.rows @ _remainder(point, change, similarity)) @ point.observable.rows.T
    return (None, _shortest_word(slopes)) if point.field.nonzero(seen).any() else (similarity, None)


def certify(invisible: Subspace, function: Functions, representation: str) -> Certificate:
    point, direction = read_change(invisible, function, representation)
    field, change = point.field, point.joint_direction(direction)
    answer = partial(Certificate, change=public(field, change), A=None, C=None, word=None, slope=None, _point=point)
    if field.exact:
        similarity, word = _exact_evidence(point, change, invisible.tangent.rng)
    elif (hidden := invisible.holds(Functions.from_rows(point.layout, field, direction[None]))) is None:
        return answer(None, _parts=(change, None))
    elif hidden:
        similarity, word = _nearest_similarity(point, change), None
    else:
        word = _clearest_word(derivative_system(point, change / np.abs(change).max()), point.noise)
    if word is None:
        rest = _remainder(point, change, similarity)
        return answer(True, A=public(field, similarity), C=public(field, rest), _parts=(change, similarity))
    slopes = derivative_system(point, change)
    slope = public(field, slopes.start[None] @ slopes.future(word)).tolist()[0]
    labels = tuple(point.layout.symbol_labels[letter] for letter in word)
    return answer(False, word=labels, slope=slope, _parts=(change, word))
