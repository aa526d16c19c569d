"""Floating-point matrices whose null space is a design's invisible directions.

The gradients of long words have singular values that decay exponentially. So a homogeneous chain that is seen for
long enough is given the equations R (B_y - A M_y + M_y A) O = 0 themselves, at random rows of R, letters and columns
of O, with A projected out. Words remain for short sequences and for steps that vary.
"""

import math
from typing import NamedTuple

import numpy as np

from hmmident.local.identifiability.letters import Ties
from hmmident.local.identifiability.points import Point
from hmmident.local.identifiability.rounding import Frames, fixed_draws, precision_of
from hmmident.local.identifiability.visible import width, word_times
from hmmident.local.identifiability.words import Sweep, sweep_words
from hmmident.models.chain import Chain

MAX_COLUMNS = 2600
"""Unknowns, with the entries of A."""

_BATCH_ENTRIES = 1 << 22


class Sketch(NamedTuple):
    matrix: np.ndarray
    sizes: np.ndarray
    """For each column, the squared norm that it would have if nothing cancelled."""
    weakest: float
    """The least singular value of the columns of A, which are independent in exact arithmetic."""
    doubtful: bool


class Equations(NamedTuple):
    """A chain's R and O, and the parts of them on which A acts."""

    pasts: np.ndarray
    futures: np.ndarray
    left: np.ndarray
    right: np.ndarray
    tolerance: float

    @classmethod
    def of(cls, frames: Frames, unknowns: int) -> "Equations | None":
        if frames.bases is None or not frames.is_long_enough:
            return None
        pasts, futures = frames.bases
        states = np.ones(frames.chain.size, dtype=bool) if frames.entangled is None else frames.entangled
        centred = (futures - (futures @ states)[:, None] / max(1, states.sum())) * states
        left, right = _orthonormal(pasts * states), _orthonormal(centred)
        if len(left) * len(right) + unknowns > MAX_COLUMNS:
            return None
        return cls(pasts, futures, left, right, frames.tolerance)


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """A basis for orthonormal rows after a projection that keeps each direction whole or not at all."""
    _, values, basis = np.linalg.svd(rows, full_matrices=False)
    return basis[values > 0.5]


def sketch(point: Point, equations: list[Equations | None], reach: float = 0.0, shift: int = 0) -> Sketch:
    """The matrix at ``point``. It is a smooth function of the point and of R and O, which are moved by ``reach``
    times their tolerance in the direction numbered ``shift``."""
    design, rng = point.design, fixed_draws()
    ties, unknowns = Ties(precision_of(design)), len(design.names)
    words, sizes, weakest = np.zeros((2 * unknowns + 24, unknowns)), np.zeros(unknowns), math.inf
    parts: list[np.ndarray] = []
    for chain, spaces in zip(design.model.cohorts, equations, strict=True):
        if spaces is None:
            rows, squares = _words(point, chain, len(words), rng, ties)
            words += rows
        else:
            rows, squares, least = _equations(point, chain, _moved(spaces, reach, shift), rng, ties)
            parts, weakest = [*parts, rows], min(weakest, least)
        sizes += squares
    matrix = np.concatenate([*parts, words] if None in equations else parts)
    return Sketch(matrix, sizes, weakest, ties.doubtful)


def _moved(spaces: Equations, reach: float, shift: int) -> Equations:
    rng, size = np.random.default_rng(shift), spaces.pasts.shape[1]
    moved = []
    for basis in (spaces.pasts, spaces.futures):
        # States outside the basis are so by the pattern of zeros, which has no error.
        noise = rng.normal(size=basis.shape) * basis.any(axis=0) * (len(basis) < basis.any(axis=0).sum())
        moved.append(basis + reach * spaces.tolerance * noise / (2 * math.sqrt(size)))
    return spaces._replace(pasts=moved[0], futures=moved[1])


def _words(
    point: Point, chain: Chain, count: int, rng: np.random.Generator, ties: Ties
) -> tuple[np.ndarray, np.ndarray]:
    """Gradients of words that look at a window of the sequence, so gently that no word outweighs the rest."""
    seen = word_times(point, chain, rng)
    observations, order = int(seen.sum()), (np.cumsum(seen) - 1)[:, None]
    windows = np.minimum(np.ceil((2.0 * observations) ** rng.uniform(0.2, 1.2, count)), observations)
    firsts = np.floor(rng.uniform(-0.3, 1, count).clip(0) * (observations - windows + 1))
    spread = (seen[:, None] & (order >= firsts) & (order < firsts + windows)) * np.minimum(2, 3.5 / np.sqrt(windows))
    batch, rows, sizes = max(1, _BATCH_ENTRIES // width(chain, len(seen))), [], 0
    for first in range(0, count, batch):
        sweep = sweep_words(point, chain, spread[:, first : first + batch], rng, ties)
        rows.append(sweep.gradients())
        sizes = sizes + (sweep.gradients(absolute=True) ** 2).sum(axis=0)
    return np.concatenate(rows) / math.sqrt(count), np.asarray(sizes) / count


def _equations(
    point: Point, chain: Chain, spaces: Equations, rng: np.random.Generator, ties: Ties
) -> tuple[np.ndarray, np.ndarray, float]:
    pasts, futures, left, right, _ = spaces
    count = int(1.25 * (len(left) * len(right) + len(point.design.names))) + 40
    rows, columns = (rng.normal(size=(count, len(basis))) @ basis for basis in (pasts, futures))
    rows /= math.sqrt(count)
    sweep = Sweep(point, chain, np.full((1, count), 1.5), rng, ties)
    onward, backward = sweep.run(rows, columns)
    changes = [sweep.gradients()]
    bases = [_outer(rows @ left.T, backward @ right.T) - _outer(onward @ left.T, columns @ right.T)]
    if point.design.recurrent(chain) is None:
        # The start must change by -start @ A. A stationary one does so of itself.
        seen = np.concatenate([futures, np.eye(chain.size)]) if point.design.known_initial else futures
        start, first = point.start(chain), Sweep(point, chain, np.zeros((1, len(seen))), rng, ties)
        first.add_start(start, seen)
        changes.append(first.gradients())
        bases.append(-_outer(np.tile(start @ left.T, (len(seen), 1)), seen @ right.T))
        bases[-1][len(futures) :] = 0
    probe = Sweep(point, chain, np.full((1, 32), 1.5), rng, ties)
    probe.run(*rng.normal(size=(2, 32, chain.size)))
    if point.design.recurrent(chain) is None:
        probe.add_start(point.start(chain), rng.normal(size=(32, chain.size)))
    matrix, sizes = np.concatenate(changes), (probe.gradients(absolute=True) ** 2).mean(axis=0)
    if not bases[0].shape[1]:
        return matrix, sizes, math.inf
    absorbed, factor = np.linalg.qr(np.concatenate(bases))
    return matrix - absorbed @ (absorbed.T @ matrix), sizes, _least_singular_value(factor, rng)


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _least_singular_value(factor: np.ndarray, rng: np.random.Generator) -> float:
    """An estimate from below, for a triangular matrix."""
    if not factor.diagonal().all():
        return 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        growth = np.linalg.norm(np.linalg.solve(factor, rng.normal(size=(len(factor), 8))), axis=0).max()
    return float(1 / growth) if np.isfinite(growth) else 0.0
