"""``structure``, ``minimize`` and ``align``, against Hankel matrices of enumerated words and planted redundancy."""

import json
from fractions import Fraction
from itertools import permutations, product

import numpy as np
import pytest
import sympy

import hmmident as hi
from tests.planted import (
    KINDS,
    Planted,
    dense,
    mixed,
    permuted,
    split,
    split_past,
    sticky,
    stochastic,
    word_probabilities as words,
)

every_kind = pytest.mark.parametrize("kind", KINDS)


def by_enumeration(model):
    """The dimensions of O, R and R modulo the kernel, for each word length."""
    joint, ones = model.joint, np.ones(model.size, dtype=int)
    rows, columns, found = [model.initial], [ones], []
    for _ in range(model.size + 1):
        found.append((sympy.Matrix(np.array(columns)), sympy.Matrix(np.array(rows))))
        rows = rows + [
            row @ matrix for row in np.array(found[-1][1].rref()[0].tolist())[: model.size] for matrix in joint
        ]
        columns = columns + [
            matrix @ c for c in np.array(found[-1][0].rref()[0].tolist())[: model.size] for matrix in joint
        ]
    futures = found[-1][0]
    return zip(*((o.rank(), r.rank(), (r * futures.T).rank()) for o, r in found), strict=True)


@pytest.mark.parametrize("seed", range(25))
def test_structure_agrees_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    rows = (rng.random((4, 8)) < 0.2).astype(int)
    rows[np.arange(4), rng.integers(8, size=4)] = 1
    model = hi.IndexedHMM(stochastic(rows).reshape(4, 2, 4).swapaxes(0, 1), stochastic([1, seed % 2, 0, 0]))
    futures, pasts, visible = by_enumeration(model)
    wanted = (futures[-1], pasts[-1], visible[-1], futures.index(futures[-1]), visible.index(visible[-1]))
    for each in (model, model.floating()):
        s = hi.structure(each)
        assert (s.observable_dimension, s.reachable_dimension, s.order, s.kernel_length, s.reachable_length) == wanted
        smallest = hi.minimize(each)
        assert smallest.order == s.order <= smallest.model.size and smallest.verify()
        for word, probability in words(model, 3).items():
            found = [
                smallest.realization.probability(word),
                smallest.model.probability(word),
                s.quotient.probability(word),
            ]
            assert found == [probability if each.exact else pytest.approx(float(probability), abs=1e-12)] * 3
        assert s.kernel.shape == (4 - futures[-1], 4) and np.abs(s.kernel @ s.quotient.projection).sum() < 1e-12
        json.dumps([s.to_dict(), smallest.to_dict(), str(s), str(smallest)])


@every_kind
@pytest.mark.parametrize("precision", [None, {}, {"dtype": np.float32}, {"decimals": 8}], ids=str)
def test_planted_redundancy_is_removed(kind, precision):
    rng = np.random.default_rng(7)
    base = KINDS[kind](rng, 8, 3)
    for larger in (base, split(rng, split(rng, base)), split_past(rng, base), split(rng, split_past(rng, base))):
        larger = permuted(rng, larger)
        model = larger.exact() if precision is None else larger.floating(**precision)
        found = hi.minimize(model)
        assert hi.structure(model).order == found.order == found.model.size == 8
        assert isinstance(found.model, hi.HMM) and found.verify() and found.is_minimal


@pytest.mark.parametrize("floating", [False, True])
def test_a_mixture_of_futures_is_named(floating):
    rng = np.random.default_rng(0)
    model = hi.IndexedHMM(*mixed(rng, dense(rng, 3, 2)))
    found = hi.minimize(model.floating() if floating else model)
    assert found.size == 3 and found.verify()
    assert (found.faults[0].kind, found.faults[0].states) == ("mixed future", (3, 0, 1))


@pytest.mark.parametrize("exact", [True, False])
def test_mixtures_that_only_linear_programming_finds(exact):
    corners = np.array([[4, 4, 1, 1], [1, 1, 4, 4], [4, 1, 4, 1], [1, 4, 1, 4]]) * 3
    emission = stochastic([[3, 3, 2, 2], [29, 23, 27, 21], *corners])
    model = hi.HMM(stochastic(np.eye(6, dtype=int)), emission, stochastic(np.arange(1, 7)), exact=exact)
    assert hi.minimize(model).size == 6
    again = hi.IndexedHMM(
        emission.T[:, :, None] * stochastic([[1, 2, 3, 4, 5, 6], [6, 1, 1, 1, 1, 1]] * 2)[:, None], exact=exact
    )
    found = hi.minimize(again)
    assert found.size <= 4 and found.verify()


def test_sticky_chains_with_split_states():
    rng = np.random.default_rng(0)
    base = dense(rng, 60, 2)
    for larger in (split(rng, split(rng, base)), split_past(rng, split_past(rng, base))):
        stay = Fraction(19, 20) * np.eye(62, dtype=int)
        assert hi.structure(larger._replace(transition=stay + larger.transition / 20).floating()).order == 60


def test_nearly_equal_states_are_distinct_until_rounding_hides_them():
    emission = np.array([[0.3 + 1 / 7e5, 0.7 - 1 / 7e5], [0.3 + 1 / 3e3, 0.7 - 1 / 3e3]])
    assert hi.structure(hi.HMM([[0.9, 0.1], [0.2, 0.8]], emission)).order == 2
    assert hi.structure(hi.HMM([[0.9, 0.1], [0.2, 0.8]], emission), tolerance=1e-3).order == 1
    undecided = hi.structure(hi.HMM([[0.9, 0.1], [0.2, 0.8]], emission), tolerance=2e-5)
    assert undecided.order is None and "Undecided" in str(undecided)
    typed = hi.structure(hi.HMM([[0.9, 0.1], [0.2, 0.8]], [[0.3001, 0.6999], [0.3, 0.7]]))
    assert typed.order == 2 and "order 1 lies within their rounding" in str(typed)


def test_a_faint_leak_is_a_difference():
    transition = [[0.5, 0.5, 1e-20], [0.5, 0.5, 0], [0, 0, 1]]
    assert hi.structure(hi.HMM(transition, [[0.5, 0.5], [0.5, 0.5], [1, 0]], [1, 0, 0])).order in (3, None)


def test_laws_rates_steps_and_parameters():
    normal = [{"family": "normal", "mean": mean, "sd": 1} for mean in (0, 2, 2)]
    lumpable = [[0.8, 0.1, 0.1], [0.3, 0.5, 0.2], [0.3, 0.1, 0.6]]
    items = [{"emission": [[a, "*"], [b, "*"], [b, "*"]]} for a, b in ((0.1, 0.7), (0.2, 0.9), (0.4, 0.6))]
    latent = hi.TimeVaryingHMM(items, [0.5, 0.3, 0.2])
    for model, size in [
        (hi.HMM(lumpable, normal, states="abc"), 2),
        (hi.HMM([[0.2, 0.3, 0.5]] * 3, normal), 1),
        (hi.HMM(rates=[[-3, 1, 2], [4, -6, 2], [4, 1, -5]], emission=normal), 2),
        (latent, 2),
        (hi.Cohorts([latent, latent]), 2),
    ]:
        for each in (model, model.floating()):
            found = hi.minimize(each)
            assert found.size == found.order == size and found.verify() and type(found.model) is type(model)
    tied = hi.HMM([["*", "p", "q"], ["r", "*", "s"], ["r", "t", "*"]], [["a", "*"], ["b", "*"], ["b", "*"]])
    assert hi.minimize(tied).size == 2 and hi.minimize(tied).verify() and hi.structure(latent).order == 2


def test_symbolic_kernel():
    model = hi.HMM([["*", "p", "q"]] * 3, [["a", "*"], ["b", "*"], ["c", "*"]])
    found, (a, b, c) = hi.structure(model), sympy.symbols("a b c")
    ((x, y, z),) = found.kernel
    assert found.order == 1 and sympy.simplify(x + y + z) == sympy.simplify(a * x + b * y + c * z) == 0
    assert any(sympy.expand(factor**2 - (a - b) ** 2) == 0 for factor in found.assumptions)


@pytest.mark.parametrize("seed", range(12))
def test_align_finds_the_best_permutation(seed):
    rng = np.random.default_rng(seed)
    reference, model = (sticky(rng, 5, 2) if seed % 2 else dense(rng, 5, 2) for _ in range(2))

    def distance(order):
        moved = (model.transition[np.ix_(order, order)], model.emission[order], model.initial[order])
        return (
            sum(((a.astype(float) - b.astype(float)) ** 2).sum() for a, b in zip(moved, reference, strict=True)) ** 0.5
        )

    found = hi.align(model.exact(), reference.floating())
    assert found.distance == pytest.approx(min(distance(list(order)) for order in permutations(range(5))))
    assert (found.model.emission == model.emission[list(found.permutation)]).all()


def test_align_large_symmetric_and_continuous_models():
    rng = np.random.default_rng(0)
    ring = np.roll(np.eye(12, dtype=int), 1, axis=1)
    symmetric = Planted(stochastic(ring), stochastic([[1, 2], [2, 1]] * 6), stochastic(np.ones(12, int)))
    for base in (dense(rng, 80, 3), symmetric):
        assert hi.align(permuted(rng, base).floating(), base.floating()).distance < 1e-12
    for means, other in product([(0, 50, 100)], [(99, 1, 52), (120, 20, 70)]):
        laws = [[{"family": "normal", "mean": m, "sd": 1} for m in each] for each in (other, means)]
        model, reference = (
            hi.HMM(np.full((3, 3), 1 / 3), each, states=s) for each, s in zip(laws, (None, "abc"), strict=True)
        )
        found = hi.align(model, reference)
        assert found.permutation == (1, 2, 0) and found.model.states == ("a", "b", "c")
    with pytest.raises(hi.ModelError, match="equally many"):
        hi.align(dense(rng, 2, 2).exact(), dense(rng, 3, 2).exact())
