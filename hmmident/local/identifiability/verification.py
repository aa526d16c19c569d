"""A second opinion on a rank: tangents are carried forward through whole words, with no spans and no theory."""

from fractions import Fraction
from typing import Any

import numpy as np

from hmmident.algebra import linear
from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import CLEAR_GAP, RR
from hmmident.errors import ModelError
from hmmident.local.identifiability.balls import with_balls
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.exact import has_residues, with_prime
from hmmident.local.identifiability.letters import Functionals, Ties, draw
from hmmident.local.identifiability.points import ModularPoint, Point, real_point
from hmmident.local.identifiability.rounding import precision_of
from hmmident.models.chain import Chain, Step

MAX_WORK = 2e9
"""Rank squared, times the steps of a word, times the entries of a step's matrices."""

_WORDS = 6


def check_size(design: Design, rank: int) -> None:
    chains = design.source.cohorts
    work = sum(_length(design, c) * c.size**2 * (c.steps[0].letters or 1 if c.steps[0].joint else 1) for c in chains)
    if rank**2 * work * (1 if has_residues(design) else 100) > MAX_WORK:
        raise ModelError(f"A rank of {rank:,} is past the limit for verify(), which rebuilds the whole Jacobian.")


def verify(
    design: Design, rank: int, values: dict[str, Any], directions: np.ndarray, error: float, rng: np.random.Generator
) -> bool:
    """Whether at ``values`` the Jacobian reaches ``rank``, and ``directions`` span all that this leaves.

    Floating directions may miss being invisible by a multiple of ``error``.
    """
    coordinates = {key: Fraction(value) for key, value in values.items()} | design.values

    def reaches(point: Point) -> bool:
        tangents = draw(point.field, (rank, len(design.names)), rng)
        return linear.rank(point.field, _derivatives(point, tangents, rank, rng, Ties())) == rank

    def vanish(point: Point) -> bool:
        tangents = point.field.array(directions)
        independent = linear.rank(point.field, tangents) == len(directions)
        return independent and not point.field.nonzero(_derivatives(point, tangents, _WORDS, rng, Ties())).any()

    def modular(check: Any) -> bool:
        return with_prime(lambda field: check(ModularPoint(design, field, coordinates)), rng, not design.is_rational)

    if len(directions) + rank != len(design.names):
        return False
    if len(directions):
        floating = directions.dtype != object
        if not (
            _nearly_vanish(real_point(design, RR, coordinates), directions, error, rng) if floating else modular(vanish)
        ):
            return False
    if not rank or has_residues(design):
        return not rank or modular(reaches)
    return with_balls(lambda field: reaches(real_point(design, field, coordinates)))


def _nearly_vanish(point: Point, directions: np.ndarray, error: float, rng: np.random.Generator) -> bool:
    """Whether each direction moves words far less than its own components do one by one."""
    ties = Ties(precision_of(point.design))
    jacobian = _derivatives(point, np.eye(directions.shape[1]), 4 * _WORDS, rng, ties)
    sizes = np.abs(directions) @ np.maximum(np.linalg.norm(jacobian, axis=1), 0.01 * np.abs(jacobian).max())
    small = np.linalg.norm(directions @ jacobian, axis=1) <= min(0.01, CLEAR_GAP * max(error, 1e-13)) * sizes + 1e-13
    unit = directions / np.abs(directions).max(axis=1, keepdims=True, initial=1e-300)
    return bool(small.all() and np.linalg.matrix_rank(unit) == len(directions))


def _length(design: Design, chain: Chain) -> int:
    return (chain.length or 1) if chain.time_varying else min(design.length(chain) or 2 * chain.size, 2 * chain.size)


def _derivatives(point: Point, tangents: Array, words: int, rng: np.random.Generator, ties: Ties) -> Array:
    """The derivative of each of some random weighted words along each row of ``tangents``."""
    design, field = point.design, point.field
    jacobian, (rows, columns, slopes) = field.zeros((len(design.names), design.parametrization.size)), point.jacobian
    jacobian[columns, rows] = slopes
    changes, total = tangents @ jacobian, field.zeros((len(tangents), words))
    for chain in design.model.cohorts:
        start, change = point.start(chain), _start_change(point, chain, changes)
        if design.known_initial and not chain.stationary:
            total = total + change @ draw(field, (chain.size, words), rng)
        state = np.tile(start, (words, 1)), np.repeat(change[:, None, :], words, axis=1)
        for time in range(_length(design, chain)):
            state = _advance(point, chain.step(time), changes, state, rng, ties)
        total = total + state[1].sum(axis=2)
    return total


def _start_change(point: Point, chain: Chain, changes: Array) -> Array:
    field, part, step = point.field, point.design.parametrization.part, chain.steps[0]
    if chain.initial_block:
        return part(changes, chain.initial_block)
    moved = part(changes, step.joint).sum(axis=1) if step.joint else part(changes, step.transition)  # type: ignore[arg-type]
    start, generator = point.start(chain), point.moves(chain) - field.eye(chain.size) * (not chain.continuous_time)
    return (start[None, :] @ moved)[:, 0] @ _inverse(field, np.tile(start, (chain.size, 1)) - generator)


def _inverse(field: Field, matrix: Array) -> Array:
    return linear.inverse(field, matrix) if field.exact else np.linalg.inv(matrix)


def _advance(
    point: Point, step: Step, changes: Array, state: tuple[Array, Array], rng: np.random.Generator, ties: Ties
) -> tuple[Array, Array]:
    field, part, (rows, slopes) = point.field, point.design.parametrization.part, state
    if step.joint:
        letters = 1 + draw(field, (step.joint.shape[0], len(rows), 1), rng)
        matrices, moved = point.block(step.joint), part(changes, step.joint)
        return (
            sum(weight * rows @ matrices[y] for y, weight in enumerate(letters)),
            sum(weight * (slopes @ matrices[y] + rows @ moved[:, y]) for y, weight in enumerate(letters)),
        )
    weights, weight_slopes = _emission(point, step, changes, len(rows), rng, ties)
    rows, slopes = rows * weights, slopes * weights + rows * weight_slopes
    if step.transition is None:
        return rows, slopes
    matrix, moved = point.block(step.transition), part(changes, step.transition)
    if step.transition.kind == "rates":
        pace = draw(field, 1, rng) if field.exact else 1 / (np.abs(matrix).max() or 1)
        matrix, moved = field.eye(len(matrix)) + matrix * pace, moved * pace
    return rows @ matrix, slopes @ matrix + rows @ moved


def _emission(
    point: Point, step: Step, changes: Array, words: int, rng: np.random.Generator, ties: Ties
) -> tuple[Array, Array]:
    """A random letter for each word: its weight in each state, and that weight's derivative along each tangent."""
    field, part = point.field, point.design.parametrization.part
    if step.emission:
        letters = 1 + draw(field, (words, step.emission.shape[1]), rng)
        return letters @ point.block(step.emission).T, letters @ part(changes, step.emission).swapaxes(1, 2)
    functionals = Functionals(point, step.laws, field.ones(words), rng, ties)
    readings = [functionals.read(law) for law in step.laws]
    slopes = [
        sum(part(changes, block).reshape(len(changes), -1) @ slope.T for block, slope in reading.slopes)
        for reading in readings
    ]
    return np.stack([reading.value for reading in readings], axis=1), np.stack(slopes, axis=2)
