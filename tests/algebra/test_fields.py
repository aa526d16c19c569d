"""One suite over every back end, with Python's fractions and SymPy as the oracles."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy

from hmmident.algebra import linear
from hmmident.algebra.chains import closed_classes, stationary_law
from hmmident.algebra.floating import RR
from hmmident.algebra.lifting import Lift
from hmmident.algebra.modular import Modular
from hmmident.algebra.rational import QQ

PRIME_FIELD = Modular.random(np.random.default_rng(0))
every_field = pytest.mark.parametrize("field", [QQ, PRIME_FIELD, RR], ids=["rational", "modular", "floating"])


def fractions(rng, shape, digits=1):
    draw = lambda: int(rng.integers(1, 10)) ** digits + int(rng.integers(9))  # noqa: E731
    values = [Fraction(draw() * int(rng.integers(-1, 2)), draw()) for _ in range(int(np.prod(shape)))]
    return np.array(values, dtype=object).reshape(shape)


def same(field, got, wanted):
    wanted = field.array(wanted)
    return got.shape == wanted.shape and not field.nonzero(got - wanted).any()


@pytest.mark.parametrize("digits", [1, 10, 30])
@pytest.mark.parametrize("field", [QQ, PRIME_FIELD], ids=["rational", "modular"])
def test_operators_agree_with_fractions(field, digits):
    rng = np.random.default_rng(digits)
    a, b, c = fractions(rng, (10, 11), digits), fractions(rng, (10, 11), digits), fractions(rng, (2, 11, 12), digits)
    x, y, z = map(field.array, (a, b, c))
    for got, wanted in [
        (x + y, a + b),
        (1 - x * y, 1 - a * b),
        (x / (y * y + 1), a / (b * b + 1)),
        (x @ z, a @ c),
        (x[0] @ z, a[0] @ c),
        (z.swapaxes(1, 2) @ x.T, c.swapaxes(1, 2) @ a.T),
        (x[1] @ y[2], a[1] @ b[2]),
        (x[1, 2] * y[3, 4] - x[0, 0], a[1, 2] * b[3, 4] - a[0, 0]),
        (z.sum(axis=0), c.sum(axis=0)),
        (np.concatenate([x, -y], axis=1), np.concatenate([a, -b], axis=1)),
        (x[:, :0] @ y.T[:0], np.zeros((10, 10), dtype=int)),
        (pickle.loads(pickle.dumps(x)), a),
    ]:
        assert got.tolist() == field.array(wanted).tolist()


@pytest.mark.parametrize("shape", [(3, 128, 2), (40, 60, 50), (2, 2048, 2), (1, 4096, 3), (2, 9000, 1)])
@pytest.mark.parametrize("extreme", [False, True])
def test_modular_products_are_exact_at_every_size(shape, extreme):
    field, rng = Modular(2**50 - 27), np.random.default_rng(1)
    a, b = (-field.ones(size) if extreme else field.uniform(size, rng) for size in (shape[:2], shape[1:]))
    assert (a @ b).tolist() == (np.asarray(a) @ np.asarray(b) % field.prime).tolist()


@every_field
@pytest.mark.parametrize(("rows", "rank", "columns"), [(3, 2, 4), (30, 9, 14), (14, 14, 20), (4, 0, 3)])
def test_rank_kernel_and_solutions(field, rows, rank, columns):
    rng = np.random.default_rng(rows)
    integers = rng.integers(-3, 4, (rows, rank)) @ rng.integers(-3, 4, (rank, columns))
    matrix = field.array(integers) / 16
    kernel = linear.nullspace(field, matrix)
    assert linear.rank(field, matrix) == rank == columns - len(kernel)
    assert not field.nonzero(matrix @ kernel.T).any()
    right = matrix @ field.array(np.arange(columns)) / 16
    assert same(field, matrix @ linear.solve(field, matrix, right), right)
    if rows > rank:
        assert linear.solve(field, matrix, field.array(rng.integers(1, 99, rows))) is None
    if field.exact:
        wanted = sympy.Matrix(integers).rref()[0][:rank, :]
        assert same(field, field.rref(matrix)[0], np.array(wanted.tolist(), dtype=object).reshape(rank, columns))


@every_field
@pytest.mark.parametrize("size", [1, 3, 12])
def test_stationary_law(field, size):
    counts = np.random.default_rng(size).integers(1, 9, (size, size))
    matrix = field.array(counts) / field.array(counts.sum(axis=1, keepdims=True))
    law = stationary_law(matrix, field)
    assert same(field, law @ matrix, law) and same(field, law.sum(), 1)
    with pytest.raises(ZeroDivisionError):
        stationary_law(linear.block_diagonal(field, matrix, matrix), field)


def test_stationary_law_keeps_tiny_entries():
    up, down = np.full(29, 1e-11), np.full(29, 0.5)
    law = stationary_law(np.diag(up, 1) + np.diag(down, -1))
    np.testing.assert_allclose(law[:26], 2e-11 ** np.arange(26) * (1 - 2e-11), rtol=1e-13)


def test_closed_classes_agree_with_networkx():
    import networkx

    for seed in range(30):
        pattern = np.random.default_rng(seed).random((9, 9)) < 0.15
        wanted = networkx.attracting_components(networkx.DiGraph(pattern))
        assert sorted(c.tolist() for c in closed_classes(pattern)) == sorted(map(sorted, wanted))


def test_lift_recovers_large_fractions():
    rng = np.random.default_rng(2)
    wanted, lift = fractions(rng, (3, 4), 60), Lift()
    guesses = (lift.add(Modular.random(rng).array(wanted)) for _ in range(20))
    assert next(guess for guess in guesses if guess is not None).tolist() == wanted.tolist()
