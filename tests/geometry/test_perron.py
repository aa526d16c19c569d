import mpmath
import numpy as np
import pytest

from hmmident import ModelError
from hmmident.geometry import markov_system, perron


def random_logs(rng, size, scale, density):
    logs = scale * rng.normal(size=(size, size))
    keep = (rng.random((size, size)) < density) | np.roll(np.eye(size, dtype=bool), 1, axis=1)
    return np.where(keep, logs, -np.inf)


def log_sum(logs, axis):
    return np.logaddexp.reduce(logs, axis=axis)


@pytest.mark.parametrize("scale", [1e-3, 1, 10, 700, 1e5])
@pytest.mark.parametrize("density", [0, 0.2, 1])
def test_both_eigenvector_equations_hold_in_every_entry(scale, density):
    rng = np.random.default_rng(0)
    for size in (1, 2, 3, 5, 9, 20):
        logs = random_logs(rng, size, scale, density)
        found, slack = perron(logs), 1e-12 * (1 + scale)
        assert log_sum(logs + found.log_right, 1) == pytest.approx(found.log_root + found.log_right, abs=slack)
        assert log_sum(logs.T + found.log_left, 1) == pytest.approx(found.log_root + found.log_left, abs=slack)
        assert found.transition.sum(1) == pytest.approx(1)


def test_a_weakly_coupled_class_wins_by_its_root_and_not_by_its_largest_entry():
    logs = np.full((3, 3), -5000.0)
    logs[0, 0], logs[1:, 1:] = 0, np.log(0.6)
    found = perron(logs)
    assert found.root == pytest.approx(1.2)
    assert found.stationary == pytest.approx([0, 0.5, 0.5])
    assert found.log_right[0] == pytest.approx(-5000 - np.log(0.2))


def weakly_coupled(tiny=1e-14):
    yield np.array([[0.3, 0.7, 0, 0], [0.6, 0.4 - tiny, tiny, 0], [0, 0, 0.5, 0.5], [3 * tiny, 0, 0.2, 0.8 - 3 * tiny]])
    for seed in range(12):
        chain = np.kron(np.eye(2), np.ones((2, 2))) * np.random.default_rng(seed).random((4, 4))
        chain[1, 2], chain[3, 0] = tiny, 3 * tiny
        yield chain / chain.sum(1, keepdims=True)


@pytest.mark.parametrize("chain", list(weakly_coupled()))
def test_couplings_of_1e_14_against_high_precision(chain):
    generator = np.zeros((4, 4))
    generator[1, 2] = 1
    with mpmath.workdps(90):

        def log_root(theta):
            matrix = mpmath.matrix(chain.tolist())
            for i in range(4):
                matrix[i, i] += 1 - sum(matrix[i, :])
            matrix[1, 2] *= mpmath.exp(theta)
            return mpmath.log(max(value.real for value in mpmath.eig(matrix, right=False)))

        step = mpmath.mpf(10) ** -20
        low, middle, high = (log_root(2 + k * step) for k in (-1, 0, 1))
        expected = [float(x) for x in (middle, (high - low) / (2 * step), (high - 2 * middle + low) / step**2)]
    system = markov_system(chain, [generator])
    found = [system.potential([2]), system.gradient([2])[0], system.hessian([2])[0, 0]]
    assert found == pytest.approx(expected, rel=1e-9, abs=0)
    assert system.member([0]) == pytest.approx(chain, rel=1e-13, abs=0)


@pytest.mark.parametrize("density", [0, 0.4, 1])
def test_derivatives_match_finite_differences(density):
    rng = np.random.default_rng(1)
    logs, (first, second), step = random_logs(rng, 5, 1, density), rng.normal(size=(2, 5, 5)), 1e-5
    found, high, low = perron(logs), perron(logs + step * first), perron(logs - step * first)

    def change(read):
        return pytest.approx((read(high) - read(low)) / (2 * step), abs=1e-7)

    assert (found.gradient * first).sum() == change(lambda p: p.log_root)
    assert found.right_derivative(first) == change(lambda p: p.log_right)
    assert found.left_derivative(first) == change(lambda p: p.log_left)
    assert found.second_derivative(first, second) == change(lambda p: (p.gradient * second).sum())
    assert found.right_second_derivative(first, second) == change(lambda p: p.right_derivative(second))
    assert found.left_second_derivative(first, second) == change(lambda p: p.left_derivative(second))


@pytest.mark.parametrize(
    ("logs", "message"),
    [([[0, 0], [-np.inf, 0]], "reducible"), ([[-np.inf]], "reducible"), ([0, 1], "square"), ([[np.nan]], "finite")],
)
def test_bad_matrices_are_refused(logs, message):
    with pytest.raises(ModelError, match=message):
        perron(logs)
