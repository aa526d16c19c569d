"""R, O and the order of a floating-point system, each with its gap, or undecided."""

from functools import cached_property

import numpy as np

from hmmident.algebra.chains import components, reachable
from hmmident.algebra.float_span import FloatSpan, float_span
from hmmident.algebra.floating import CLEAR_GAP, EPSILON, RR, Reals, numerical_rank, separations
from hmmident.algebra.staircase import climb, spread
from hmmident.equivalence.spaces.repair import is_repairable
from hmmident.equivalence.systems.measured import Measured, visiting_weights
from hmmident.equivalence.systems.partitions import first_members, indicators, lumped, lumping, redirected
from hmmident.errors import ModelError
from hmmident.models.system import System

_FIRM_TILT = 0.01

MAX_ENTRIES = 20_000_000
"""Of symbols times states squared, when the general method is needed."""


def _generators(copies: list[System]) -> np.ndarray:
    """Each letter's matrix, and their sum minus the identity, which shows a sticky chain's moves at full size."""
    size, letters = copies[0].size, copies[0].letters
    if letters * size**2 > MAX_ENTRIES:
        raise ModelError(
            f"This model's states overlap, and with {size:,} states and {letters:,} symbols it is past the limit for "
            f"that case in floating point: symbols times states squared at most {MAX_ENTRIES:,}."
        )
    generators = np.empty((len(copies), letters + 1, size, size))
    for stack, copy in zip(generators, copies, strict=True):
        stack[:-1] = copy.matrices if copy.emission is None else copy.emission.T[:, :, None] * copy.matrices
        stack[-1] = copy.transition
        np.fill_diagonal(stack[-1], 0)
        np.fill_diagonal(stack[-1], -stack[-1].sum(axis=1))
    return generators


def _emission_classes(copies: list[System]) -> tuple[np.ndarray, float] | None:
    """If the transition matrix is clearly invertible, diag(emission[:, y]) is in the algebra, and spans split by the
    states' emission rows. Returns labels for those, and the gap behind the claim."""
    if copies[0].emission is None:
        return None
    transitions, emissions = (np.array([getattr(copy, part) for copy in copies]) for part in ("matrices", "emission"))
    _, values, right = np.linalg.svd(transitions[0])
    noise = np.linalg.norm((transitions[1:] - transitions[0]) @ right.T, axis=1).max() + EPSILON * len(values)
    if values[-1] <= CLEAR_GAP * noise:
        return None
    ratios = separations(emissions[0], spread(emissions) + EPSILON * emissions[0] + 1e-290)
    labels = components(ratios <= CLEAR_GAP)
    return labels, float(ratios[labels[:, None] != labels].min(initial=values[-1] / noise))


def _span(copies: list[System], reverse: bool, avoid: np.ndarray | None, blocks: np.ndarray | None = None) -> FloatSpan:
    size, classes = copies[0].size, _emission_classes(copies)
    if classes and classes[0].max() + 1 == size and (not reverse or _clearly_reached(copies)):
        return FloatSpan(np.eye(size), avoid is None, classes[1])
    generators, start, weights = _oriented(copies, reverse)
    if reverse and copies[0].initial is not None:
        # A state that is entered late and never left weighs so much that the flow into it looks like noise. The start
        # plus the weights themselves generates the same span, and holds every state at full size.
        start = start / start[0].max() + np.array([_weights(copy) for copy in copies]) / weights
    span = float_span(generators, start, classes[0] if classes else blocks, None if avoid is None else avoid * weights)
    basis = np.linalg.qr((span.basis * weights).T)[0].T if reverse and len(span.basis) < size else span.basis
    decided = span.decided and (len(basis) == size or _is_redundant(copies, basis, reverse, avoid))
    return span._replace(basis=basis, decided=decided)


def _is_redundant(copies: list[System], basis: np.ndarray, reverse: bool, avoid: np.ndarray | None) -> bool:
    """Whether a proper subspace with a small residual is more than an artefact of the noise."""
    if _is_faint(copies):
        return False
    if not reverse:
        return is_repairable(copies, basis, copies[0].final, avoid)
    starts = np.array([copy.start for copy in copies])
    return is_repairable(copies, _complement(basis), None if avoid is None else avoid[0], starts)


def _complement(basis: np.ndarray) -> np.ndarray:
    return np.linalg.qr(basis.T, mode="complete")[0][:, len(basis) :].T


def _is_faint(copies: list[System]) -> bool:
    """Whether an entry is known well, yet too small to show in a residual, which then proves no redundancy."""
    names = ("start", "matrices") if copies[0].emission is None else ("start", "matrices", "emission")
    parts = (np.array([getattr(copy, name) for copy in copies]) for name in names)
    for part in parts:
        values, noise = part[0], spread(part)
        residual = np.minimum(noise.max(), noise / np.maximum(values, 1e-300))
        if ((values > 1e5 * noise) & (values < CLEAR_GAP * residual)).any():
            return True
    return False


def _clearly_reached(copies: list[System]) -> bool:
    starts, transitions = np.array([copy.start for copy in copies]), np.array([copy.matrices for copy in copies])
    return bool(reachable(transitions[0] > 2 * spread(transitions), starts[0] > 2 * spread(starts)).all())


def _weights(system: System) -> np.ndarray:
    return visiting_weights(system, 1e-3 / system.size)


def _oriented(copies: list[System], reverse: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Generators and start for O; or for R, transposed and scaled so that a rare state weighs as much as any."""
    generators, system = _generators(copies), copies[0]
    if not reverse:
        return generators, np.array([copy.final for copy in copies]), system.final
    weights = _weights(system)
    generators = np.ascontiguousarray(generators.swapaxes(2, 3)) * (weights / weights[:, None])
    return generators, np.array([copy.start for copy in copies]) / weights, weights


def observable_span(copies: list[System], labels: np.ndarray, avoid: np.ndarray | None = None) -> FloatSpan:
    """O, given the labels of a lumping; ``avoid`` as in ``float_span``."""
    if labels.max() + 1 == len(labels):
        return _span(copies, False, avoid)
    blocks = indicators(labels).astype(float)
    span = _span([lumped(copy, labels) for copy in copies], False, None if avoid is None else avoid @ blocks.T)
    if len(span.basis) == len(blocks):
        return span._replace(basis=blocks / np.sqrt(blocks.sum(axis=1, keepdims=True)))
    return span._replace(basis=np.linalg.qr((span.basis @ blocks).T)[0].T)


def reachable_span(copies: list[System], avoid: np.ndarray | None = None, times: np.ndarray | None = None) -> FloatSpan:
    """R. For a system that was unrolled, ``times`` has each state's: R is a direct sum over them."""
    states = copies[0].visited()
    avoid, times = (None if part is None else part[..., states] for part in (avoid, times))
    span = _span([copy.restricted(states) for copy in copies], True, avoid, times)
    basis = np.zeros((len(span.basis), copies[0].size))
    basis[:, states] = span.basis
    return span._replace(basis=basis)


def _dimension(span: FloatSpan) -> int | None:
    return len(span.basis) if span.decided else None


class FloatSpaces:
    """Bases are orthonormal rows. A dimension is ``None`` when no gap decides it."""

    failure_probability = None

    def __init__(self, measured: Measured, times: np.ndarray | None = None) -> None:
        self.system, self._copies = measured.system, measured.copies
        self._labels = lumping(measured.system, measured.upper)
        futures, pasts = observable_span(self._copies, self._labels), reachable_span(self._copies, times=times)
        self.observable, self.reachable = futures.basis, pasts.basis
        self.observable_dimension, self.reachable_dimension = _dimension(futures), _dimension(pasts)
        self.gaps = {"observable": futures.gap, "reachable": pasts.gap}
        noise = float(np.linalg.norm(measured.errors.transition, axis=1).max())
        self.tolerance = max(futures.error, pasts.error, noise)
        self.field = Reals(self.tolerance)
        self._measured = measured
        self.order, self.gaps["order"] = self._order(futures, pasts)

    @cached_property
    def _smaller(self) -> "tuple[FloatSpaces, np.ndarray, np.ndarray] | None":
        """The system without unvisited states, or else lumped, and its frame: often minimal, and free of angles."""
        kept, identity = self.system.visited(), np.eye(self.system.size)
        shares = identity[:, kept]
        if len(kept) == self.system.size:
            kept, shares = first_members(self._labels), indicators(self._labels).T.astype(float)
        if len(kept) == self.system.size:
            return None
        parts = (redirected(part, kept, shares) for part in (self.system, self._measured.errors))
        return FloatSpaces(Measured(*parts)), identity[kept], shares

    def _order(self, futures: FloatSpan, pasts: FloatSpan) -> tuple[int | None, float]:
        size, gap = self.system.size, min(futures.gap, pasts.gap)
        if len(futures.basis) == size or len(pasts.basis) == size:
            return _dimension(pasts if len(futures.basis) == size else futures), gap
        if self._smaller:
            return self._smaller[0].order, self._smaller[0].gaps["order"]
        if not (futures.decided and pasts.decided):
            return None, gap
        angles = np.linalg.svd(pasts.basis @ futures.basis.T, compute_uv=False)
        rank = numerical_rank(angles, futures.error + pasts.error)
        # Bases that the noise may have tilted far prove no right angle.
        firm = rank.value == len(angles) or futures.error + pasts.error <= _FIRM_TILT
        return (rank.value or None) if firm else None, min(gap, rank.gap)

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows Y and columns P, ``Y @ P = I``, such that the ``Y @ M[y] @ P`` are minimal if the order is decided."""
        size = self.system.size
        if self._smaller and self._smaller[0].order == self.order:
            smaller, rows, columns = self._smaller
            inner_rows, inner_columns = smaller.frame()
            return inner_rows @ rows, columns @ inner_columns
        if self.order in (None, size):
            return np.eye(size), np.eye(size)
        if size in (len(self.reachable), len(self.observable)):
            by_future = len(self.reachable) == size
            rows, pivots = RR.rref(self.observable if by_future else self.reachable)
            return (np.eye(size)[pivots], rows.T) if by_future else (rows, np.eye(size)[:, pivots])
        left, values, right = np.linalg.svd(self.reachable @ self.observable.T)
        kept = slice(self.order)
        return left[:, kept].T @ self.reachable, self.observable.T @ right[kept].T / values[kept]

    @cached_property
    def kernel(self) -> np.ndarray:
        complement = _complement(self.observable)
        return tidy(RR.rref(complement)[0], self.tolerance) if len(complement) else complement

    def _length(self, dimension: int | None, reverse: bool, frame: np.ndarray | None = None) -> int | None:
        """The word length by which ``dimension`` directions stand clear of the noise."""
        if dimension is None or self.system.letters * self.system.size**2 > MAX_ENTRIES:
            return None
        generators, start, _ = _oriented(self._copies, reverse and frame is None)
        if frame is not None:
            generators = frame @ generators.swapaxes(2, 3) @ frame.T
            start = np.array([copy.start for copy in self._copies]) @ frame.T
        dimensions = climb(generators, start, np.zeros(generators.shape[-1], dtype=int)).dimensions
        return next((length for length, found in enumerate(dimensions) if found >= dimension), None)

    @cached_property
    def kernel_length(self) -> int | None:
        return self._length(self.observable_dimension, reverse=False)

    @cached_property
    def span_length(self) -> int | None:
        return self._length(self.reachable_dimension, reverse=True)

    @cached_property
    def reachable_length(self) -> int | None:
        if self.observable_dimension in (None, self.system.size):
            return self.observable_dimension and self.span_length
        return self._length(self.order, reverse=True, frame=self.observable)


def tidy(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Values within ``tolerance`` of a whole number become that number."""
    return np.where(np.abs(values - values.round()) <= min(tolerance, 0.01), values.round() + 0.0, values)
