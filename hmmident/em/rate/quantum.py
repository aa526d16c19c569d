"""Entanglement-assisted quantum rate distortion (Hayashi, Bregman em, section VI)."""

from typing import Any, NamedTuple

import numpy as np

from hmmident.em.rate import quantum_solver
from hmmident.em.rate.classical import DEFAULT_GAP, iteration_cap, rate_distortion
from hmmident.em.rate.problem import out_of_reach
from hmmident.em.rate.quantum_end import least_cost
from hmmident.em.rate.quantum_exact import SMALL_EIGENVALUE, room_below, sharpened
from hmmident.em.rate.quantum_steps import FEASIBILITY, Task
from hmmident.em.rate.results import JointState, QuantumRateDistortion, Search
from hmmident.em.rate.states import Fidelity, Full, States
from hmmident.errors import InfeasibleError, ModelError, quoted
from hmmident.geometry.arrays import EPSILON, entropy, hermitian, numbers, rounding_of
from hmmident.geometry.hermitian import adjoint

MAX_JOINT_DIMENSION = 1024
MAX_FACTOR_DIMENSION = 64
MAX_FIDELITY_DIMENSION = 1024
NO_CORE = np.zeros((0, 0))


class Source(NamedTuple):
    """A checked problem in the eigenbasis of the reference state, cut to its support."""

    spectrum: np.ndarray
    basis: np.ndarray
    distortion: np.ndarray | None
    """Indexed ``[r][b][r][b]``; None for entanglement fidelity."""
    product_costs: np.ndarray
    output_basis: np.ndarray
    """The eigenvalues and eigenvectors of ``Tr_R (rho Delta)``: the mean distortions of product states."""
    given: tuple[np.ndarray, np.ndarray] | None = None
    """The state and the distortion before they were rotated."""


class _Form(NamedTuple):
    """The distortion is ``offset + scale * cost``, on outputs spanned by ``output_basis``."""

    states: States
    offset: float
    scale: float
    output_basis: np.ndarray


def quantum_rate_distortion(
    reference_state: Any,
    distortion: Any,
    limit: float,
    equality: bool = False,
    *,
    gap: float = DEFAULT_GAP,
    method: str = "fast",
    max_iterations: int | None = None,
) -> QuantumRateDistortion:
    """The least ``I(R; B)``, in nats, of a state with the given reference marginal and mean distortion, eq. (202).

    ``distortion`` is a Hermitian matrix on reference and output, in that tensor order. ``"fidelity"`` stands for one
    minus the projector on the purification ``sqrt(reference_state).ravel()``, and needs no large matrix.
    ``method="em"`` runs Algorithm 14. The other arguments are those of ``rate_distortion``.

    >>> round(quantum_rate_distortion(np.eye(2) / 2, "fidelity", 0.25).rate, 6)
    0.549306
    """
    source = checked_source(reference_state, distortion)
    return solve(source, limit, equality, gap, method, max_iterations)[0]


def checked_source(reference_state: Any, distortion: Any) -> Source:
    state, slack = hermitian(reference_state, "reference state"), rounding_of(reference_state)
    if state.ndim != 2 or len(state) > MAX_FIDELITY_DIMENSION:
        raise ModelError(f"The reference state must be one matrix, of dimension at most {MAX_FIDELITY_DIMENSION:,}.")
    values, vectors = np.linalg.eigh(state)
    if values[0] < -slack or abs(values.sum() - 1) > slack:
        raise ModelError(
            "The reference state must be positive semidefinite with trace 1, "
            f"but has least eigenvalue {values[0]:.3g} and trace {values.sum():.9g}."
        )
    support = values > max(4 * EPSILON * len(values) ** 0.5, -2 * values[0])
    spectrum, basis = values[support] / values[support].sum(), vectors[:, support]
    if isinstance(distortion, str):
        if distortion != "fidelity":
            raise ModelError(f"The distortion must be a Hermitian matrix or 'fidelity', not {quoted(distortion)}.")
        costs = np.r_[1 - spectrum**2, np.ones(len(values) - len(spectrum))]
        return Source(spectrum, basis, None, costs, np.hstack([basis, vectors[:, ~support]]).conj())
    matrix = hermitian(distortion, "distortion")
    outputs, remainder = divmod(len(matrix), len(state))
    if matrix.ndim != 2 or remainder:
        raise ModelError(f"The distortion has shape {matrix.shape}; its dimension must be a multiple of {len(state)}.")
    if len(spectrum) * outputs > MAX_JOINT_DIMENSION or max(len(spectrum), outputs) > MAX_FACTOR_DIMENSION:
        raise ModelError(
            f"A distortion matrix is limited to dimension {MAX_JOINT_DIMENSION:,}, with factors of at most "
            f"{MAX_FACTOR_DIMENSION}. For entanglement fidelity, pass 'fidelity' in its place."
        )
    if spectrum[0] < SMALL_EIGENVALUE:
        spectrum, basis = sharpened(state, values[support], basis)
        spectrum, basis = spectrum[spectrum > 0] / spectrum.sum(), basis[:, spectrum > 0]
    rotation = np.kron(basis, np.eye(outputs))
    rotated = (adjoint(rotation) @ matrix @ rotation).reshape(len(spectrum), outputs, len(spectrum), outputs)
    return Source(
        spectrum, basis, rotated, *np.linalg.eigh(np.einsum("a,abac->bc", spectrum, rotated)), (state, matrix)
    )


def solve(
    source: Source,
    limit: Any,
    equality: bool,
    gap: float,
    method: str,
    max_iterations: int | None,
    start: np.ndarray | None = None,
) -> tuple[QuantumRateDistortion, np.ndarray | None]:
    """The result, and the solver's last point, from which a nearby limit can ``start``."""
    cap, search = iteration_cap(gap, method, ("fast", "em"), max_iterations), Search(gap)
    if numbers(limit, "limit", allow=None if equality else np.inf).ndim:
        raise ModelError("Quantum rate distortion takes one limit, a number.")
    limit, costs = float(limit), source.product_costs
    rounding = 8 * EPSILON * np.abs(costs if source.distortion is None else source.distortion).max()
    if limit >= costs.min() - rounding and (not equality or limit <= costs.max() + rounding):
        return _product_result(source, limit, equality), None
    if method == "fast" and source.distortion is not None and _is_diagonal(source.distortion):
        return _classical_result(source, limit, equality, gap, max_iterations), None
    form = _form(source, 1.0 if limit < costs.min() else -1.0)
    resolution = max(rounding / abs(form.scale), 16 * EPSILON)
    task = _task(source, form, limit, search)._replace(equality=equality, resolution=resolution)
    try:
        if not _solve_at_end(task, rounding / abs(form.scale)):
            fits = start is not None and len(start) == len(task.first_point()) and start[-1] > -100
            quantum_solver.solve(task, method, cap, start if fits else None)
    except InfeasibleError as error:
        assert isinstance(error.least, float)
        raise out_of_reach(np.array([limit]), np.array([form.offset + form.scale * error.least])) from None
    search.require_witness()
    state, point = search.witness
    found = QuantumRateDistortion(
        **search.outcome(cap),
        compact_state=JointState(source.basis, form.output_basis, state.core, state.populations),
        distortion=form.offset + form.scale * float(np.vdot(form.states.cost, state.core).real),
        multiplier=float((np.inf if point is None else -point[-1]) / form.scale),
    )
    return found, point


def least_distortion(source: Source) -> float:
    form = _form(source, 1.0)
    return form.offset + form.scale * least_cost(_task(source, form, float(source.product_costs.min()), Search(0.0)))


def _task(source: Source, form: _Form, limit: float, search: Search) -> Task:
    def exact_room(factor: np.ndarray, potential: np.ndarray) -> float:
        assert source.given is not None and source.distortion is not None
        prices = form.scale * potential + _local_part(source.distortion)
        return room_below(limit, *source.given, source.basis, factor, prices) / form.scale

    return Task(form.states, (limit - form.offset) / form.scale, False, search, exact_room=exact_room)


def _local_part(distortion: np.ndarray) -> np.ndarray:
    """The part that acts on the reference alone, which the fixed marginal makes a constant."""
    return np.einsum("abcb->ac", distortion) / distortion.shape[1]


def _product_result(source: Source, limit: float, equality: bool) -> QuantumRateDistortion:
    """Rate zero, by an output that ignores the input (Lemma 21)."""
    costs, output = source.product_costs, np.zeros(len(source.product_costs))
    share = np.clip((limit - costs.min()) / np.ptp(costs), 0, 1) if equality and np.ptp(costs) else 0.0
    output[costs.argmin()] = 1 - share
    output[costs.argmax()] += share
    state = JointState(source.basis, source.output_basis, NO_CORE, np.outer(source.spectrum, output))
    return QuantumRateDistortion(0.0, 0.0, 0.0, "converged", np.zeros(0), state, float(costs @ output), 0.0)


def _is_diagonal(distortion: np.ndarray) -> bool:
    return np.count_nonzero(distortion) == np.count_nonzero(np.einsum("abab->ab", distortion))


def _classical_result(
    source: Source, limit: float, equality: bool, gap: float, max_iterations: int | None
) -> QuantumRateDistortion:
    """Dephasing keeps a diagonal distortion and lowers the mutual information, so the problem is classical."""
    assert source.distortion is not None
    table = np.einsum("abab->ab", source.distortion).real
    found = rate_distortion(source.spectrum, table, limit, equality, gap=gap, max_iterations=max_iterations)
    state = JointState(source.basis, np.eye(table.shape[1]), NO_CORE, source.spectrum[:, None] * found.channel)
    return QuantumRateDistortion(
        found.rate, found.lower, found.upper, found.status, found.history, state, found.distortion, found.multiplier
    )


def _form(source: Source, sign: float) -> _Form:
    """The problem with a cost of norm about 1 that is to be kept low; ``sign`` is -1 to turn the distortion over."""
    spectrum, distortion = source.spectrum, source.distortion
    if distortion is None:
        return _Form(Fidelity(spectrum, sign), 1.0, sign, source.basis.conj())
    inputs, outputs = distortion.shape[:2]
    if sign > 0 and (form := _as_fidelity(spectrum, distortion.reshape(inputs * outputs, -1))):
        return form
    local = _local_part(distortion)
    cost = distortion.reshape(inputs * outputs, -1) - np.kron(local, np.eye(outputs))
    largest = np.abs(cost).max()
    scale = sign * (largest * np.linalg.norm(cost / largest) / len(cost) ** 0.5 if largest else 1.0)
    return _Form(Full(spectrum, cost / scale), float(spectrum @ local.diagonal().real), scale, np.eye(outputs))


def _as_fidelity(spectrum: np.ndarray, matrix: np.ndarray) -> _Form | None:
    """The reduced form, if ``matrix`` is ``offset - scale * projector`` on a purification, to rounding."""
    if len(matrix) < len(spectrum) ** 2 or len(spectrum) == 1:
        return None
    unit = matrix / (np.abs(matrix).max() or 1)
    if np.linalg.matrix_rank([np.eye(1, len(unit))[0], unit[0], unit[0] @ unit], 1e-9) == 3:
        return None  # more than two distinct eigenvalues
    values, vectors = np.linalg.eigh(matrix)
    offset, tolerance = float(np.median(values[1:])), 64 * EPSILON * np.abs(values).max()
    scale, amplitudes = offset - float(values[0]), vectors[:, 0].reshape(len(spectrum), -1)
    left, _, right = np.linalg.svd(np.sqrt(spectrum)[:, None] * amplitudes, full_matrices=False)
    mismatch = np.abs(amplitudes - np.sqrt(spectrum)[:, None] * (left @ right)).max()
    if np.ptp(values[1:]) > tolerance or scale <= tolerance or mismatch * scale > 16 * tolerance:
        return None
    return _Form(Fidelity(spectrum, 1.0), offset, scale, (left @ right).T)


def _solve_at_end(task: Task, rounding: float) -> bool:
    """Refuse a fidelity out of range, and answer a fidelity of 1, which only the purification itself has."""
    states = task.states
    if not isinstance(states, Fidelity):
        return False
    least = states.least_cost
    if task.limit < least - max(rounding, FEASIBILITY):
        raise InfeasibleError("No state meets the limit.", least=least)
    if states.sign < 0 or task.limit > least + 4 * rounding:
        return False
    rate, allowance = 2 * entropy(states.spectrum), 256 * (max(rounding, EPSILON) + EPSILON * len(states.spectrum))
    task.search.raise_lower(rate - allowance)
    task.search.reduce_upper(rate + allowance, (states.candidate(-states.cost, np.zeros_like(states.cost)), None))
    return True
