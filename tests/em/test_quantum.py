import mpmath
import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.stats import entropy, unitary_group

from hmmident import InfeasibleError, ModelError, em
from hmmident.em.rate import quantum, quantum_solver
from hmmident.em.rate.states import Fidelity, Full
from hmmident.geometry.hermitian import to_real


def rotated(values, unitary):
    return (unitary * values) @ unitary.conj().T


def random_state(spectrum, seed=0):
    return rotated(np.divide(spectrum, sum(spectrum)), unitary_group.rvs(len(spectrum), random_state=seed))


def random_hermitian(size, seed=1):
    return rotated(np.random.default_rng(seed).normal(size=size), unitary_group.rvs(size, random_state=seed))


def infidelity(state):
    pure = sqrtm(state).ravel()
    return np.eye(len(pure)) - np.outer(pure, pure.conj())


def isotropic_rate(size, limit):
    return 2 * np.log(size) - entropy([1 - limit, limit]) - limit * np.log(size**2 - 1)


def assert_certified(reference, distortion, limit, equality=False, **options):
    found = em.quantum_rate_distortion(reference, distortion, limit, equality, **options)
    state = found.state
    parts = state.reshape(len(reference), -1, len(reference), len(state) // len(reference))
    spectra = [np.linalg.eigvalsh(m) for m in (reference, np.einsum("abac->bc", parts), state)]
    first, second, joint = (entropy(np.maximum(values, 0)) for values in spectra)
    excess = np.vdot(distortion, state).real - limit
    assert found.converged
    assert spectra[2].min() > -1e-14
    assert np.einsum("abcb->ac", parts) == pytest.approx(reference, abs=1e-13)
    assert np.einsum("abac->bc", parts) == pytest.approx(found.output, abs=1e-13)
    assert (abs(excess) if equality else excess) <= 1e-13 * np.abs(distortion).max()
    assert found.lower - 1e-12 <= first + second - joint <= found.upper + 1e-13
    return found


@pytest.mark.parametrize(("size", "limit"), [(2, 0), (2, 1e-10), (3, 0.3), (3, 8 / 9 - 1e-5), (128, 0.4)])
def test_isotropic_closed_form(size, limit):
    found = em.quantum_rate_distortion(np.eye(size) / size, "fidelity", limit)
    assert found.converged
    assert found.lower <= isotropic_rate(size, limit) <= found.upper


@pytest.mark.parametrize("limit", [0.9, 1])
def test_equality_beyond_every_product_state(limit):
    state = np.eye(2) / 2
    assert assert_certified(state, infidelity(state), limit, True).rate == pytest.approx(isotropic_rate(2, limit))
    assert em.quantum_rate_distortion(state, "fidelity", limit, True).rate == pytest.approx(isotropic_rate(2, limit))


def test_the_reduced_and_the_full_fidelity_problem_agree(monkeypatch):
    state = random_state([5, 2, 1])
    named, detected = (
        em.quantum_rate_distortion(state, "fidelity", 0.2),
        assert_certified(state, infidelity(state), 0.2),
    )
    monkeypatch.setattr(quantum, "_as_fidelity", lambda *_: None)
    full = assert_certified(state, infidelity(state), 0.2)
    for other in detected, full:
        assert max(named.lower, other.lower) <= min(named.upper, other.upper)
        assert other.state == pytest.approx(named.state, abs=1e-6)


@pytest.mark.parametrize("limit", [0, 0.5, 0.85, 0.95])
@pytest.mark.parametrize("rotate", [False, True])
def test_a_classical_problem_in_any_bases(limit, rotate):
    source, table = np.array([0.5, 0.3, 0.2]), np.array([[0.0, 1, 2], [1, 2, 0], [3, 0, 1]])
    first, second = unitary_group.rvs(3, 2, random_state=0) if rotate else [np.eye(3)] * 2
    found = assert_certified(rotated(source, first), rotated(table.ravel(), np.kron(first, second)), limit)
    assert found.rate == pytest.approx(em.rate_distortion(source, table, limit).rate, abs=1e-9)


@pytest.mark.parametrize("spectrum", [[3, 1], [3, 1, 0], [1, 1e-3, 1e-6]])
@pytest.mark.parametrize("share", [1e-5, 0.5, 1 - 1e-5])
def test_random_distortions_along_the_curve(spectrum, share):
    state, distortion = random_state(spectrum), 1e6 * random_hermitian(len(spectrum) * 2)
    source = quantum.checked_source(state, distortion)
    limit = (1 - share) * quantum.least_distortion(source) + share * source.product_costs.min()
    assert assert_certified(state, distortion, limit, equality=share == 0.5).rate > 0


def test_the_three_solvers_agree(monkeypatch):
    problem = random_state([3, 2]), random_hermitian(4)
    limit = em.quantum_rate_distortion_curve(*problem, 4).limits[1]
    answers = [assert_certified(*problem, limit, method=method) for method in ("fast", "em")]
    monkeypatch.setattr(quantum_solver, "_accelerated", lambda task, start, *_: start)
    answers.append(assert_certified(*problem, limit))
    assert max(answer.lower for answer in answers) <= min(answer.upper for answer in answers)


@pytest.mark.parametrize("method", ["fast", "em"])
def test_the_iteration_cap_gives_true_bounds_and_no_convergence(method):
    state = random_state([5, 2, 1])
    found = em.quantum_rate_distortion(state, "fidelity", 0.2, method=method, max_iterations=2)
    assert found.status == "iteration limit"
    assert found.lower < em.quantum_rate_distortion(state, "fidelity", 0.2).rate < found.upper


@pytest.mark.parametrize("states", [Full(np.array([0.7, 0.3]), random_hermitian(6)), Fidelity(np.array([0.7, 0.3]), 1)])
def test_hessians_match_finite_differences(states):
    point = np.random.default_rng(0).normal(size=len(states.reference) + len(states.output_identity) + 1)
    steps = 1e-5 * np.eye(len(point))
    differences = [
        (states.member(point + step).gradient - states.member(point - step).gradient) / 2e-5 for step in steps
    ]
    assert states.member(point).hessian() == pytest.approx(np.array(differences), abs=1e-8)


@pytest.mark.parametrize("spread", [0.1, 3, 20])
def test_the_hessian_of_a_large_fidelity_problem_matches_finite_differences(spread):
    rng = np.random.default_rng(0)
    states, point, move = Fidelity(rng.dirichlet(np.ones(100)), 1), spread * rng.normal(size=201), rng.normal(size=201)
    difference = (states.member(point + 1e-5 * move).gradient - states.member(point - 1e-5 * move).gradient) / 2e-5
    assert states.member(point).hessian() @ move == pytest.approx(difference, abs=1e-9)


def test_the_curvature_of_the_logarithm_matches_finite_differences():
    states, step = Full(np.ones(1), random_hermitian(3)), 1e-4
    state, weight, move = map(to_real, (random_state([9, 3, 1]), random_state([3, 2, 1], 5), random_hermitian(3, 6)))
    values = [-weight @ states.apply(np.log, state + k * step * states.metric(state) @ move) for k in (-1, 0, 1)]
    expected = np.diff(values, 2)[0] / step**2
    assert move @ states.log_curvature(state, weight) @ move == pytest.approx(expected, rel=1e-5)


def test_infeasible_limits_name_the_least_distortion():
    state, bell = random_state([0.8, 0.2]), infidelity(np.eye(2) / 2)
    uhlmann = 1 - (np.sqrt(0.8) + np.sqrt(0.2)) ** 2 / 2
    for distortion, limit, least in (bell, 0, uhlmann), (bell, uhlmann - 1e-9, uhlmann), ("fidelity", -0.1, 0):
        with pytest.raises(InfeasibleError) as refusal:
            em.quantum_rate_distortion(state, distortion, limit)
        assert refusal.value.least == pytest.approx(least, abs=1e-13)
    at_the_end = assert_certified(state, bell, uhlmann)
    assert at_the_end.lower <= 2 * entropy([0.8, 0.2]) <= at_the_end.upper
    assert at_the_end.multiplier == np.inf


def test_the_least_distortion_with_many_optimal_states():
    """Ties in a rotated table leave a whole face, on which the rate is the classical one."""
    source, table = np.array([0.5, 0.3, 0.2]), np.array([[0.0, 0, 2, 1], [1, 0, 0, 3], [0, 2, 0, 1]])
    first, second = (unitary_group.rvs(size, random_state=0) for size in (3, 4))
    found = assert_certified(rotated(source, first), rotated(table.ravel(), np.kron(first, second)), 0)
    assert found.rate == pytest.approx(em.rate_distortion(source, table, 0).rate, abs=1e-9)


def test_the_rate_falls_from_the_least_distortion_as_a_square_root():
    problem = random_state([3, 2, 1, 0]), random_hermitian(8)
    least = quantum.least_distortion(quantum.checked_source(*problem))
    end, near, far = (assert_certified(*problem, least + room).rate for room in (0, 1e-8, 4e-8))
    assert end == pytest.approx(2 * near - far, abs=3e-7)
    assert end > near + 1e-6


@pytest.mark.parametrize("small", [0.2, 1e-6, 1e-14])
def test_the_least_distortion_of_a_nearly_pure_state(small):
    state = random_state([1 - small, small])
    with mpmath.workdps(60):
        matrix = mpmath.matrix(((state + state.conj().T) / 2).tolist())
        least = float(0.5 - mpmath.sqrt(mpmath.det(matrix).real) / (matrix[0, 0] + matrix[1, 1]).real)
    with pytest.raises(InfeasibleError) as refusal:
        em.quantum_rate_distortion(state, infidelity(np.eye(2) / 2), 0)
    assert refusal.value.least == pytest.approx(least, abs=1e-15)


@pytest.mark.parametrize(("small", "share"), [(1e-14, 0), (1e-14, 1e-13), (1e-14, 1e-8), (1e-14, 0.3), (0.1, 1e-14)])
def test_small_eigenvalues_and_limits_just_above_the_least(small, share):
    """Reordering the bases changes no digit of the problem, and every rounding error of its solution."""
    state, distortion = random_state([2, 1, small]), random_hermitian(9)
    distortion = (distortion + distortion.conj().T) / 2
    source = quantum.checked_source(state, distortion)
    limit = (1 - share) * quantum.least_distortion(source) + share * source.product_costs.min()
    order = np.arange(9).reshape(3, 3)[::-1, ::-1].ravel()
    one = assert_certified(state, distortion, limit)
    other = assert_certified(state[::-1, ::-1], distortion[np.ix_(order, order)], limit)
    assert max(one.lower, other.lower) <= min(one.upper, other.upper)


def test_a_pure_state_needs_no_rate():
    assert em.quantum_rate_distortion(random_state([1, 0]), "fidelity", 0).rate == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(2), "fidelity", 0.1), "trace 2"),
        ((np.diag([1.5, -0.5]), "fidelity", 0.1), "positive semidefinite"),
        ((np.eye(2) / 2, "trace", 0.1), "'fidelity'"),
        ((np.eye(2) / 2, np.eye(3), 0.1), "multiple of 2"),
        ((np.eye(2) / 2, np.tri(4), 0.1), "Hermitian"),
        ((np.eye(2) / 2, np.eye(4), [0.1, 0.2]), "one limit"),
        ((np.eye(2) / 2, np.eye(200), 0.1), "limited to"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ModelError, match=message):
        em.quantum_rate_distortion(*arguments)
