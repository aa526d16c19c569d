"""Lemma 14, corrected, in floating point. Errors are measured by repeating each step on perturbed copies."""

from dataclasses import replace

import numpy as np

from hmmident.algebra.chains import components
from hmmident.algebra.floating import CLEAR_GAP, RR, Reals
from hmmident.equivalence.independent import outcome
from hmmident.equivalence.independent.outcome import Outcome
from hmmident.equivalence.independent.search import mixings, scaled_to_laws
from hmmident.equivalence.systems.measured import COMPUTED, error_of
from hmmident.models.system import System

_CLEAR = 4.0
"""``error_of`` has a margin of its own; a value counts as non-zero from this multiple of it."""

_LARGEST_ERROR = 0.01
_UNCLEAR = Outcome(None, "The model's rounding hides the answer. Give more digits, or fractions, or use exact=True.")


def perturbed(system: System, relative: float, rng: np.random.Generator) -> list[System]:
    """A system of either sign, and copies of it within a relative error."""
    noises = rng.uniform(-relative, relative, (4, *system.matrices.shape))
    return [system, *(replace(system, matrices=system.matrices * (1 + noise)) for noise in noises)]


def _singular(copies: list[System]) -> Outcome | None:
    noise = np.linalg.norm(error_of([copy.transition for copy in copies]), 2)
    values = np.linalg.svd(copies[0].transition, compute_uv=False)
    if values[-1] > noise:
        return None
    rows = np.linalg.svd(copies[0].joint.reshape(-1, copies[0].size), compute_uv=False)
    return outcome.SINGULAR if rows[-1] > np.sqrt(CLEAR_GAP * noise) else _UNCLEAR


def _eigenspaces(matrix: np.ndarray, centres: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
    """Rows that span the left eigenspace near each centre."""
    values, vectors = np.linalg.eig(matrix.T)
    spaces = []
    for centre, size in zip(centres, np.bincount(classes), strict=True):
        nearest = np.argsort(np.abs(values - centre))[:size]
        if size == 1:
            spaces.append(vectors.T[nearest].real)
        else:
            spaces.append(np.linalg.svd(matrix.T - values[nearest].real.mean() * np.eye(len(matrix)))[2][-size:])
    return spaces


def _in_basis(system: System, basis: np.ndarray) -> np.ndarray:
    """The rows of the transition matrix, the start and the columns of the emission matrix in ``basis``."""
    moves = np.vstack([basis @ system.transition, system.start]) @ np.linalg.inv(basis)
    return np.vstack([moves, system.joint @ system.final @ basis.T])


def _judge(copies: list[System], bases: list[np.ndarray], strictly: bool) -> Outcome:
    size = copies[0].size
    tables = [_in_basis(copy, basis) for copy, basis in zip(copies, bases, strict=True)]
    table, error = tables[0], float(error_of(tables).max())
    if error > _LARGEST_ERROR:
        return _UNCLEAR
    if (wrong := table.min(axis=1) < -_CLEAR * error).any():
        return outcome.negative(
            "emission" if wrong[size + 1 :].any() else "transition" if wrong[:size].any() else "initial"
        )
    # The change of basis is the evidence: it must carry each letter's matrix to the HMM's.
    residual = bases[0] @ copies[0].joint @ np.linalg.inv(bases[0]) - table[size + 1 :, :, None] * table[:size]
    if (
        table.min() < -error
        or np.abs(residual).max() > error
        or (strictly and table[: size + 1].min() < CLEAR_GAP * error)
    ):
        return _UNCLEAR
    table = np.where(table > min(error, 1e-9), table, 0)
    parts = (part / part.sum(axis=-1, keepdims=True) for part in (table[size], table[:size], table[size + 1 :].T))
    return Outcome(True, outcome.FOUND, System(RR, *parts, np.ones(size)), error)  # type: ignore[call-arg]


def _bases(
    copies: list[System], mixed: list[np.ndarray], centres: np.ndarray, classes: np.ndarray
) -> list[np.ndarray] | None:
    """For each copy, common eigenvectors with sum 1, those of the others as near as can be to the first's."""
    bases: list[np.ndarray] = []
    for copy, matrix in zip(copies, mixed, strict=True):
        spaces = _eigenspaces(matrix, centres, classes)
        if bases:
            spaces = [bases[0][classes == k] @ rows.T @ rows for k, rows in enumerate(spaces)]
        laws = [scaled_to_laws(Reals(1e-13), rows, copy.final) for rows in spaces]
        if any(rows is None for rows in laws):
            return None
        bases.append(np.vstack(laws))  # type: ignore[arg-type]
    return bases


def _attempt(copies: list[System], operators: list[np.ndarray], rng: np.random.Generator, strictly: bool) -> Outcome:
    weights = rng.normal(size=(2, copies[0].letters))
    mixed, others = ([np.tensordot(row, stack, 1) for stack in operators] for row in weights)
    commutators = [first @ second - second @ first for first, second in zip(mixed, others, strict=True)]
    rounding = COMPUTED.relative * np.abs(mixed[0]).max()
    if np.abs(commutators[0]).max() > _CLEAR * (error_of(commutators).max() + rounding * np.abs(others[0]).max()):
        return outcome.NOT_COMMUTING
    values = np.linalg.eigvals(mixed[0])
    moved = [np.abs(np.linalg.eigvals(matrix) - values[:, None]).min(axis=1) for matrix in mixed]
    errors = error_of(moved) + rounding
    if (np.abs(values.imag) > _CLEAR * errors).any():
        return outcome.COMPLEX
    near = np.abs(values - values[:, None]) <= _CLEAR * (errors + errors[:, None])
    labels = np.unique(components(near), return_inverse=True)[1]
    centres, classes = np.bincount(labels, values.real) / np.bincount(labels), np.sort(labels)
    if (bases := _bases(copies, mixed, centres, classes)) is None:
        return _UNCLEAR
    if len(centres) == len(values):
        return _judge(copies, bases, strictly)
    table = _in_basis(copies[0], bases[0])
    for mixing in mixings(table[: len(values)], table[len(values)], classes, rng):
        if (found := _judge(copies, [mixing @ basis for basis in bases], strictly)).verdict:
            return found
    return outcome.NOT_FOUND


def decide(copies: list[System], rng: np.random.Generator, strictly: bool = False) -> Outcome:
    """Whether a change of basis makes the first system an HMM; ``strictly``, one with no probability near zero."""
    if singular := _singular(copies):
        return singular
    operators, found = [copy.joint @ np.linalg.inv(copy.transition) for copy in copies], _UNCLEAR
    # A random combination may by chance bring two eigenvalues together.
    for _ in range(3):
        try:
            if (found := _attempt(copies, operators, rng, strictly)).verdict is not None:
                break
        except np.linalg.LinAlgError:
            continue
    return found
