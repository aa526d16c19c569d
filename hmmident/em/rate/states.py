"""The states ``exp(Y (x) I + I (x) S + tau C) / Z`` of quantum rate distortion, in full and under symmetry.

The reference state is diagonal, with positive ``spectrum``. A point is one real vector: the coordinates of ``Y``, those
of ``S``, and ``tau``. ``Full`` takes any cost ``C``. ``Fidelity`` takes minus the projector on the purification, for
which ``Y`` and ``S`` are diagonal and one small block holds all coherence (He, Saunderson and Fawzi).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from hmmident.geometry.arrays import entropy, softmax
from hmmident.geometry.hermitian import Gibbs, adjoint, exp_differences, from_real, from_spectrum, gibbs, to_real

BLOCK_ENTRIES = 2**16
Function = Callable[[np.ndarray], np.ndarray]


class Member(NamedTuple):
    """The state at a point."""

    point: np.ndarray
    log_trace: float
    gradient: np.ndarray
    """The two marginals and the mean cost, laid out as the point is."""
    logs: np.ndarray
    vectors: np.ndarray
    """The log eigenvalues and the eigenvectors of the state, or of its block."""
    populations: np.ndarray | None
    hessian: Callable[[], np.ndarray]
    """The Hessian of ``log_trace``, computed on first use."""


class Candidate(NamedTuple):
    """A state with the right reference marginal, in the layout of ``JointState``."""

    core: np.ndarray
    populations: np.ndarray | None
    cost: float

    def mixed(self, other: "Candidate", share: float) -> "Candidate":
        core = (1 - share) * self.core + share * other.core
        cost = (1 - share) * self.cost + share * other.cost
        if self.populations is None or other.populations is None:
            return Candidate(core, None, cost)
        return Candidate(core, (1 - share) * self.populations + share * other.populations, cost)


def _gram(features: Callable[[slice], np.ndarray], count: int, logs: np.ndarray) -> np.ndarray:
    """The Kubo-Mori products of ``count`` operators, whose rows in the eigenbasis ``features`` gives."""
    roots, gram = np.sqrt(exp_differences(logs)), np.zeros((count, count))
    roots[roots < 1e-100] = 0
    height = max(2, BLOCK_ENTRIES // (count * len(logs)))
    for first in range(0, len(logs), height):
        rows = slice(first, first + height)
        block = features(rows)
        block *= roots[rows]
        flat = block.reshape(count, -1)
        gram += flat @ flat.T
    return gram


def _rank_one_gram(left: np.ndarray, right: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """``_gram`` of the operators ``outer(left[i], right[i])``, for ``right`` equal to ``left`` up to each row's sign.

    The products are integrals over ``s`` of ``Tr state^s A state^(1-s) B``, so many of them are cheaper by quadrature.
    """
    count = 2 * int(4 + 1.5 * np.ptp(logs) ** 0.5)
    if 2 * count > len(logs):
        return _gram(lambda part: left[:, part, None] * right[:, None], len(left), logs)
    nodes, weights = np.polynomial.legendre.leggauss(count)
    gram = np.zeros((len(left), len(left)))
    for node, weight in zip(nodes[: count // 2], weights, strict=False):
        low, high = left * np.exp((1 + node) / 4 * logs), right * np.exp((1 - node) / 4 * logs)
        gram += weight * (low @ low.T) * (high @ high.T)
    return gram


def _matrix_units(parts: np.ndarray, rows: slice) -> np.ndarray:
    """The real coordinates of each coordinate operator of one factor, rotated; ``parts[a]`` holds its rows ``a``."""
    products = adjoint(parts[..., rows])[:, None] @ parts
    if np.iscomplexobj(products):
        products = products.real + products.imag.swapaxes(0, 1)
    return products.reshape(-1, *products.shape[2:])


@dataclass(frozen=True, eq=False)
class Full:
    spectrum: np.ndarray
    cost: np.ndarray
    cost_unit = 1.0
    """A mean cost below this has no better absolute accuracy than one of this size."""

    @cached_property
    def shape(self) -> tuple[int, int, int, int]:
        inputs, outputs = len(self.spectrum), len(self.cost) // len(self.spectrum)
        return inputs, outputs, inputs, outputs

    @cached_property
    def reference(self) -> np.ndarray:
        return np.diag(self.spectrum).ravel()

    @cached_property
    def reference_scales(self) -> np.ndarray:
        """The largest size that each coordinate of a marginal with this diagonal can have."""
        return np.sqrt(np.outer(self.spectrum, self.spectrum)).ravel()

    @cached_property
    def output_identity(self) -> np.ndarray:
        return np.eye(self.shape[1]).ravel()

    @property
    def hessian_work(self) -> float:
        return float(len(self.reference) + len(self.output_identity)) ** 2 * self.cost.size

    def matrix(self, coordinates: np.ndarray) -> np.ndarray:
        matrix = from_real(coordinates)
        return matrix if np.iscomplexobj(self.cost) else matrix.real

    def apply(self, function: Function, coordinates: np.ndarray) -> np.ndarray:
        """A function of an operator on one factor."""
        values, vectors = np.linalg.eigh(self.matrix(coordinates))
        return to_real(from_spectrum(function(values), vectors))

    def eigenvalues(self, coordinates: np.ndarray) -> np.ndarray:
        return np.linalg.eigvalsh(self.matrix(coordinates))

    def metric(self, coordinates: np.ndarray) -> np.ndarray:
        """The derivative of the exponential at the logarithm of a positive operator on one factor."""
        values, vectors = np.linalg.eigh(self.matrix(coordinates))
        return _gram(lambda rows: _matrix_units(vectors[:, None], rows), len(coordinates), np.log(values))

    def log_curvature(self, state: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The Hessian of ``-Tr weight log(state)`` along straight lines of states, given by tangents of the log."""
        values, vectors = np.linalg.eigh(self.matrix(state))
        # The second divided differences of the logarithm are integrals of three resolvents, here taken in log t.
        nodes = np.exp(np.arange(np.log(values[0]) - 36, 20, 0.5))
        resolvents = 1 / (values[:, None] + nodes)
        differences = (resolvents[:, None] * resolvents) @ (nodes * resolvents).T / 2
        tangents = adjoint(vectors) @ from_real(np.eye(len(state))) @ vectors * exp_differences(np.log(values))
        weights = differences * (adjoint(vectors) @ self.matrix(weight) @ vectors).T[:, None]
        halves = (tangents.transpose(2, 0, 1) @ weights.swapaxes(0, 1)).swapaxes(0, 1)
        return 2 * (halves.reshape(len(state), -1) @ tangents.reshape(len(state), -1).T).real

    def _with_local_terms(self, matrix: np.ndarray, point: np.ndarray) -> np.ndarray:
        """Add ``Y (x) I + I (x) S`` in place."""
        split, parts = len(self.reference), matrix.reshape(self.shape)
        np.einsum("abcb->bac", parts)[...] += self.matrix(point[:split])
        np.einsum("abac->abc", parts)[...] += self.matrix(point[split:-1])
        return parts.reshape(matrix.shape)

    def _gibbs(self, point: np.ndarray) -> Gibbs:
        return gibbs(self._with_local_terms(point[-1] * self.cost, point))

    def cost_between(self, vectors: np.ndarray) -> np.ndarray:
        return adjoint(vectors) @ self.cost @ vectors

    def _state_and_cost(self, factor: np.ndarray) -> tuple[np.ndarray, float]:
        state = factor @ adjoint(factor)
        return state, float(np.vdot(self.cost, state).real)

    def cost_rounding(self, member: Member) -> float:
        """The size of the numbers whose rounding is in the mean cost."""
        return 1.0

    def member(self, point: np.ndarray) -> Member:
        found = self._gibbs(point)
        state, mean = self._state_and_cost(found.vectors * np.sqrt(found.probabilities))
        gradient = np.concatenate([*map(to_real, self._marginals(state)), [mean]])

        @cache
        def hessian() -> np.ndarray:
            parts = found.vectors.reshape(*self.shape[:2], -1)
            cost = self.cost_between(found.vectors)
            cost = (cost.real + cost.imag)[None]

            def features(rows: slice) -> np.ndarray:
                block = np.vstack(
                    [_matrix_units(parts, rows), _matrix_units(parts.swapaxes(0, 1), rows), cost[:, rows]]
                )
                # Centring first keeps the tiny variances of a nearly pure state.
                np.einsum("nkk->nk", block[..., rows])[...] -= gradient[:, None]
                return block

            return _gram(features, len(point), found.logs)

        return Member(point, found.log_trace, gradient, found.logs, found.vectors, None, hessian)

    def _marginals(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.einsum("abcb->ac", state.reshape(self.shape)), np.einsum("abac->bc", state.reshape(self.shape))

    def repaired(self, member: Member) -> Candidate:
        """The state conjugated on the reference so that its marginal is right."""
        roots = np.sqrt(self.spectrum)[:, None]
        factor = (member.vectors * np.exp(member.logs / 2)).reshape(len(roots), -1) / roots
        left, _, right = np.linalg.svd(factor, full_matrices=False)
        state, mean = self._state_and_cost((roots * left @ right).reshape(member.vectors.shape))
        return Candidate(state, None, mean)

    def product(self, state: Candidate) -> Candidate:
        core = np.kron(np.diag(self.spectrum), self._marginals(state.core)[1])
        return Candidate(core, None, float(np.vdot(self.cost, core).real))

    def information(self, state: Candidate) -> float:
        output, joint = (entropy(np.linalg.eigvalsh(m)) for m in (self._marginals(state.core)[1], state.core))
        return entropy(self.spectrum) + output - joint


@dataclass(frozen=True, eq=False)
class Framed(Full):
    """A cost given by its eigenvectors and non-negative ``levels``, so that the low ones keep their digits."""

    basis: np.ndarray
    levels: np.ndarray
    anchor: np.ndarray | None
    """The state at which the frame was matched to the user's distortion; None if the frame defines the problem."""
    cost_unit = 0.0

    @staticmethod
    def of(spectrum: np.ndarray, basis: np.ndarray, levels: np.ndarray, anchor: np.ndarray | None = None) -> "Framed":
        return Framed(spectrum, from_spectrum(levels, basis), basis, levels, anchor)

    def _gibbs(self, point: np.ndarray) -> Gibbs:
        local = adjoint(self.basis) @ self._with_local_terms(np.zeros_like(self.cost), point) @ self.basis
        found = gibbs(local + np.diag(point[-1] * self.levels))
        return found._replace(vectors=self.basis @ found.vectors)

    def cost_between(self, vectors: np.ndarray) -> np.ndarray:
        return from_spectrum(self.levels, adjoint(vectors) @ self.basis)

    def _state_and_cost(self, factor: np.ndarray) -> tuple[np.ndarray, float]:
        return factor @ adjoint(factor), float(self.levels @ (np.abs(adjoint(self.basis) @ factor) ** 2).sum(1))

    def cost_rounding(self, member: Member) -> float:
        if self.anchor is None:
            return member.gradient[-1]
        return member.gradient[-1] + np.linalg.norm(from_spectrum(np.exp(member.logs), member.vectors) - self.anchor)


@dataclass(frozen=True, eq=False)
class Fidelity:
    spectrum: np.ndarray
    sign: float
    """The cost is ``-sign`` times the projector."""
    cost_unit = Full.cost_unit

    @property
    def reference(self) -> np.ndarray:
        return self.spectrum

    reference_scales = reference

    @property
    def output_identity(self) -> np.ndarray:
        return np.ones(len(self.spectrum))

    @property
    def hessian_work(self) -> float:
        return float(len(self.spectrum)) ** 4

    @property
    def least_cost(self) -> float:
        return min(-self.sign, 0.0)

    @cached_property
    def cost(self) -> np.ndarray:
        return -self.sign * np.outer(np.sqrt(self.spectrum), np.sqrt(self.spectrum))

    def apply(self, function: Function, coordinates: np.ndarray) -> np.ndarray:
        return function(coordinates)

    def eigenvalues(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates

    def metric(self, coordinates: np.ndarray) -> np.ndarray:
        return np.diag(coordinates)

    def log_curvature(self, state: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return np.diag(weight)

    def cost_between(self, vectors: np.ndarray) -> np.ndarray:
        return vectors.T @ self.cost @ vectors

    def cost_rounding(self, member: Member) -> float:
        return 1.0

    def member(self, point: np.ndarray) -> Member:
        size = len(self.spectrum)
        exponents = point[:size, None] + point[size:-1]
        values, vectors = np.linalg.eigh(np.diag(exponents.diagonal()) + point[-1] * self.cost)
        np.fill_diagonal(exponents, values)
        probabilities, log_trace = softmax(exponents.ravel())
        populations, logs = probabilities.reshape(size, size), values - log_trace
        overlaps, weights = np.sqrt(self.spectrum) @ vectors, populations.diagonal().copy()
        np.fill_diagonal(populations, 0)
        rows, columns, paired = populations.sum(1), populations.sum(0), vectors**2 @ weights
        gradient = np.concatenate([rows + paired, columns + paired, [-self.sign * overlaps**2 @ weights]])

        @cache
        def hessian() -> np.ndarray:
            left, right = np.vstack([vectors, -self.sign * overlaps]), np.vstack([vectors, overlaps])
            block = _rank_one_gram(left, right, logs)
            order = np.r_[:size, : size + 1]
            whole = block[np.ix_(order, order)] - np.outer(gradient, gradient)
            whole[:-1, :-1] += np.block([[np.diag(rows), populations], [populations.T, np.diag(columns)]])
            return whole

        return Member(point, float(log_trace), gradient, logs, vectors, populations, hessian)

    def repaired(self, member: Member) -> Candidate:
        assert member.populations is not None
        factor = member.vectors * np.exp(member.logs / 2)
        populations = member.populations + 1e-200 * (1 - np.eye(len(factor)))
        ratios = (self.spectrum / ((factor**2).sum(1) + populations.sum(1)))[:, None]
        factor *= np.sqrt(ratios)
        return self.candidate(factor @ factor.T, ratios * populations)

    def candidate(self, core: np.ndarray, populations: np.ndarray) -> Candidate:
        return Candidate(core, populations, float(np.vdot(self.cost, core)))

    def _output(self, state: Candidate) -> np.ndarray:
        assert state.populations is not None
        return state.populations.sum(0) + state.core.diagonal()

    def product(self, state: Candidate) -> Candidate:
        joint = np.outer(self.spectrum, self._output(state))
        core = np.diag(joint.diagonal())
        return self.candidate(core, joint - core)

    def information(self, state: Candidate) -> float:
        assert state.populations is not None
        joint = entropy(state.populations) + entropy(np.linalg.eigvalsh(state.core))
        return entropy(self.spectrum) + entropy(self._output(state)) - joint


States = Full | Fidelity
