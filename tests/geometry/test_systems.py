import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse

from hmmident import InfeasibleError, ModelError, geometry as g


def systems():
    rng = np.random.default_rng(0)
    joint = rng.random((2, 3, 3)) * (rng.random((2, 3, 3)) < 0.7)
    matrices = rng.normal(size=(4, 3, 3)) + 1j * rng.normal(size=(4, 3, 3))
    return {
        "categorical": g.categorical_system(rng.random(6), rng.normal(size=(4, 6))),
        "redundant": g.categorical_system([1, 2, 0, 3]),
        "conditional": g.conditional_system([0.2, 0.3, 0.5], 3, rng.normal(size=(4, 3, 3))),
        "markov": g.markov_system(joint, rng.normal(size=(4, 2, 3, 3))),
        "periodic": g.markov_system(np.kron([[0, 1], [1, 0]], rng.random((3, 3))), rng.normal(size=(4, 6, 6))),
        "quantum": g.quantum_system(np.diag([1, 2, 3]), (matrices + matrices.conj().swapaxes(1, 2)) / 3),
        "custom": g.custom_system(lambda t: np.exp(t).sum() - np.log(9 - t.sum()), np.zeros(4)),
    }


SYSTEMS = systems()
every_system = pytest.mark.parametrize("system", SYSTEMS.values(), ids=SYSTEMS)
FIRST, SECOND = np.random.default_rng(1).normal(size=(2, 4)) / 2


@every_system
def test_derivatives_match_finite_differences(system):
    for function, derivative in (system.potential, system.gradient), (system.gradient, system.hessian):
        differences = [(function(FIRST + step) - function(FIRST - step)) / 2e-4 for step in 1e-4 * np.eye(4)]
        assert derivative(FIRST) == pytest.approx(np.array(differences), abs=1e-6)
    assert system.hessian_product(FIRST, SECOND) == pytest.approx(system.hessian(FIRST) @ SECOND, abs=1e-7)


@every_system
def test_the_legendre_transform_inverts_the_gradient(system):
    eta = system.gradient(FIRST)
    assert system.member(system.natural(eta)) == pytest.approx(system.member(FIRST), abs=1e-8)
    assert system.legendre(eta) == pytest.approx(eta @ FIRST - system.potential(FIRST))


@every_system
def test_both_projections_obey_pythagoras(system):
    rows = np.array([[1.0, 0, 2, 0], [0, 1, 0, -1]])
    foot = g.e_projection(system, g.ExponentialSubfamily(rows, SECOND), FIRST)
    back = g.m_projection(system, g.MixtureSubfamily(rows, rows @ system.gradient(FIRST)), SECOND)
    assert system.member(foot.theta) == pytest.approx(system.member(back.theta), abs=1e-8)
    assert foot.divergence + back.divergence == pytest.approx(system.divergence(FIRST, SECOND))


def test_divergences_are_relative_entropies():
    a, b = (SYSTEMS["categorical"].member(theta) for theta in (FIRST, SECOND))
    assert SYSTEMS["categorical"].divergence(FIRST, SECOND) == pytest.approx(a @ np.log(a / b))
    a, b = (SYSTEMS["quantum"].member(theta) for theta in (FIRST, SECOND))
    expected = np.trace(a @ (scipy.linalg.logm(a) - scipy.linalg.logm(b))).real
    assert SYSTEMS["quantum"].divergence(FIRST, SECOND) == pytest.approx(expected)
    a, b = (SYSTEMS["markov"].member(theta) for theta in (FIRST, SECOND))
    steps = np.linalg.matrix_power(a.sum(0), 4096)[0][:, None] * a
    assert SYSTEMS["markov"].divergence(FIRST, SECOND) == pytest.approx(steps[a > 0] @ np.log(a[a > 0] / b[a > 0]))


@pytest.mark.parametrize("name", ["categorical", "conditional", "markov", "periodic", "quantum"])
def test_large_parameters_stay_finite_and_the_search_returns_from_them(name):
    system = pickle.loads(pickle.dumps(SYSTEMS[name]))
    assert np.isfinite(system.hessian(2000 * FIRST)).all()
    assert system.natural(system.gradient(SECOND), start=2000 * FIRST) == pytest.approx(SECOND, abs=1e-7)


def test_inequalities_match_a_general_solver():
    rng = np.random.default_rng(2)
    for _ in range(8):
        rows, base = rng.normal(size=(4, 6)), rng.dirichlet(np.ones(6))
        values = rows @ rng.dirichlet(np.ones(6))
        found = g.m_projection(g.categorical_system(base), g.MixtureSubfamily(rows, values, True), np.zeros(6))
        constraints = [scipy.optimize.LinearConstraint(rows, ub=values), scipy.optimize.LinearConstraint([1] * 6, 1, 1)]
        peer = scipy.optimize.minimize(
            lambda p, q: p @ np.log(p / q), base, (base,), bounds=[(1e-12, 1)] * 6, constraints=constraints, tol=1e-13
        )
        assert found.divergence == pytest.approx(peer.fun, abs=1e-7)


def test_many_sparse_generators_need_no_hessian():
    rng = np.random.default_rng(3)
    joint = rng.random((3, 20, 20))
    system = g.markov_system(joint, scipy.sparse.eye_array(800, joint.size))
    theta = rng.normal(size=800)
    assert system.natural(system.gradient(theta)) == pytest.approx(theta, abs=1e-7)


def test_boundary_and_impossible_expectations():
    coin = g.categorical_system(2, [[0, 1]])
    assert coin.legendre([0]) == pytest.approx(0, abs=1e-12)
    assert coin.legendre([1]) == pytest.approx(0, abs=1e-12)
    assert coin.natural([1e-14]) == pytest.approx(np.log(1e-14))
    with pytest.raises(InfeasibleError):
        coin.natural([1.001])
    with pytest.raises(InfeasibleError):
        SYSTEMS["markov"].natural([50, 0, 0, 0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: g.categorical_system([1, -1]), "negative"),
        (lambda: g.categorical_system(3, [[1, 2]]), "needs 3 entries"),
        (lambda: g.categorical_system(3).potential([1]), "3 are needed"),
        (lambda: g.conditional_system([0.5, 0.6], 2), "sums to 1.1"),
        (lambda: g.markov_system(np.eye(2)), "reducible"),
        (lambda: g.quantum_system(2, [[[0, 1], [0, 0]]]), "Hermitian"),
        (lambda: g.custom_system(lambda t: -np.log(t[0]), [-1]), "domain"),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises(ModelError, match=message):
        build()


def test_natural_parameters_of_members_that_span_many_orders_of_magnitude():
    band = sum(np.eye(40, k=k) for k in (-1, 0, 1))
    for system in g.markov_system(band), g.quantum_system(20):
        eta = system.gradient(2 * np.random.default_rng(0).normal(size=system.dimension))
        assert system.gradient(system.natural(eta)) == pytest.approx(eta, abs=1e-13)
