"""Whether moving each entry within its own error can make a subspace invariant.

A residual pools the errors of all entries. With few decimals that pool is large enough to hide a rare state, or a real
difference between two states. So the least repair of the entries is computed, and each is judged by itself.
"""

import numpy as np

from hmmident.algebra.chains import least_inflow
from hmmident.algebra.staircase import spread
from hmmident.models.system import System

_HARMLESS_BLUR = 1e-5
_TOLERABLE_BLUR = 0.25
"""The blur is the errors' sum over a row, relative to the rarest state's inflow. A pooled residual hides changes of a
few hundredths of it in that state's emissions. Up to this blur it is accepted where the repair is too costly."""

_MAX_WORK = 4e9
_REACH = 1.5
"""A least-squares repair can move an entry further than the true one does, by about this factor."""

_START_MARGIN = 4.0
_SLIP = 0.01
"""What may be left of the residual, as a share of the largest error."""


def is_repairable(copies: list[System], basis: np.ndarray, column: np.ndarray | None, rows: np.ndarray | None) -> bool:
    """Whether a system within the spread of ``copies`` has an invariant space of columns near the span of ``basis``.

    The space must hold ``column``, and be annihilated by the row of which ``rows`` are copies.
    """
    system, (count, size) = copies[0], basis.shape
    names = ("matrices",) if system.emission is None else ("matrices", "emission")
    parts = [np.array([getattr(copy, name) for copy in copies]) for name in names]
    errors = [spread(part) for part in parts]
    largest = max(float(error.max()) for error in errors)
    blur = largest * size / least_inflow(system.transition, system.initial)
    if blur < _HARMLESS_BLUR or largest < 1e-10:
        return True
    equations = system.letters * count * (size - count) + size
    if equations**2 * (2 * equations + sum(map(np.count_nonzero, errors))) > _MAX_WORK:
        return blur < _TOLERABLE_BLUR
    rows = np.zeros((2, size)) if rows is None else rows
    values, errors = [rows[0], *(part[0] for part in parts)], [_START_MARGIN * spread(rows), *errors]
    return _least_repair(values, errors, basis, np.zeros(size) if column is None else column, largest) <= _REACH


def _least_repair(
    values: list[np.ndarray], errors: list[np.ndarray], basis: np.ndarray, column: np.ndarray, largest: float
) -> float:
    """Gauss-Newton on the entries and the space. Returns the largest move of an entry, in units of its error."""
    places = [np.nonzero(error) for error in errors]
    units = np.concatenate([error[own] for error, own in zip(errors, places, strict=True)])
    moves, slip, stride, count = np.zeros(len(units)), _SLIP * largest, np.sqrt(largest), len(basis)
    cuts = np.cumsum([len(own[0]) for own in places[:-1]])
    for _ in range(12):
        moved = [part.copy() for part in values]
        for part, own, change in zip(moved, places, np.split(moves * units, cuts), strict=True):
            part[own] += change
        frame = np.linalg.qr(basis.T, mode="complete")[0]
        inside, outside = frame[:, :count], frame[:, count:]
        residual, by_entries, by_tilt = _linearized(moved, places, inside, outside, column)
        if np.abs(residual).max() <= slip:
            return float(np.abs(moves).max(initial=0))
        jacobian = np.hstack([by_entries * units, by_tilt * stride])
        wanted = jacobian[:, : len(units)] @ moves - residual
        step = np.linalg.solve(jacobian @ jacobian.T + slip**2 * np.eye(len(wanted)), wanted) @ jacobian
        moves, basis = step[: len(units)], (inside + stride * outside @ step[len(units) :].reshape(-1, count)).T
    return np.inf


def _linearized(
    values: list[np.ndarray],
    places: list[tuple[np.ndarray, ...]],
    inside: np.ndarray,
    outside: np.ndarray,
    column: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The residual; its derivatives in the entries at ``places``; and those in X, for ``inside + outside @ X``."""
    (row, matrices, *emission), (count, rest) = values, (inside.shape[1], outside.shape[1])
    joint = emission[0].T[:, :, None] * matrices if emission else matrices
    letters, (*symbols, sources, targets) = np.eye(len(joint)), places[1]
    factors = [(emission[0][sources] if emission else letters[symbols[0]], outside[sources], inside[targets])]
    if emission:
        states, emitted = places[2]
        factors.append((letters[emitted], outside[states], (matrices @ inside)[states]))
    of_joint = np.concatenate([np.einsum("ky,ka,kb->yabk", *own) for own in factors], axis=3)
    by_entries = np.zeros((len(joint) * rest * count + rest + count, len(places[0][0]) + of_joint.shape[3]))
    by_entries[: -rest - count, len(places[0][0]) :] = of_joint.reshape(len(joint) * rest * count, -1)
    by_entries[-count:, : len(places[0][0])] = inside[places[0]].T
    tilts = [
        np.kron(outside.T @ matrix @ outside, np.eye(count)) - np.kron(np.eye(rest), inside.T @ matrix.T @ inside)
        for matrix in joint
    ]
    tilts += [-np.kron(np.eye(rest), column @ inside), np.kron(row @ outside, np.eye(count))]
    residual = np.concatenate([(outside.T @ joint @ inside).ravel(), column @ outside, row @ inside])
    return residual, by_entries, np.vstack(tilts)
