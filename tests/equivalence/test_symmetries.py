"""Relabellings against networkx's matcher and by substitution."""

import math
import pickle
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import sympy

import hmmident as hi
from hmmident import builders
from tests import symbolic_oracle as oracle


def free(size):
    return [["*"] * size] * size


def poisson(*rates):
    return [{"family": "poisson", "rate": rate} for rate in rates]


ORDERS = {
    "Gilbert-Elliott": (builders.gilbert_elliott(), 2),
    "Gilbert": (builders.gilbert_elliott(gilbert=True), 1),
    "free": (builders.free(3, 2, "free"), 6),
    "a fixed start": (builders.free(3, 2, [1, 0, 0]), 2),
    "left to right": (builders.left_to_right(3, 2), 1),
    "ion channel": (builders.aggregated_markov("CCOO"), 4),
    "latent classes": (builders.latent_class(3, 2), 6),
    "shared by cohorts": (hi.Cohorts([builders.gilbert_elliott(length=k) for k in (1, 2)]), 2),
    "each time on its own": (hi.TimeVaryingHMM([{"emission": free(2), "transition": free(2)}] * 2, ["*", "*"]), 4),
    "links": (hi.HMM([["expit(a)", "*"], ["*", "expit(b)"]], poisson("exp(u)", "exp(u + v)")), 2),
    "ordered rates": (hi.HMM(free(2), poisson("u", "u + exp(v)")), 1),
    "evenly spaced rates": (hi.HMM(free(3), poisson("u", "u + v", "u + 2*v")), 2),
    "products": (
        hi.HMM(
            [["f*(1-x)", "f*x", "1-f"], ["g*(1-y)", "g*y", "1-g"], [0, 0, 1]],
            [["p", "*"], ["q", "*"], [0, 1]],
            ["w", "*", 0],
        ),
        2,
    ),
}


@pytest.mark.parametrize(("model", "order"), ORDERS.values(), ids=ORDERS)
def test_each_relabelling_gives_other_values_and_the_same_words(model, order):
    found = hi.symmetries(model, time_limit=None, rng=0)
    assert (found.order, found.solutions, found.complete) == (order, order, True)
    point, words = oracle.random_point(model.parameters, np.random.default_rng(0)), oracle.words(model, 2)
    images = [point | {key: f.xreplace(point) for key, f in item.parameters.items()} for item in found.relabellings()]
    assert len({tuple(image.values()) for image in images}) == order
    for image in images:
        assert abs(oracle.evaluate(words, image) - oracle.evaluate(words, point)).max() < 1e-100


def test_the_permutation_lists_the_old_state_of_each_new_one():
    model = builders.free(3, 2)
    transition = sympy.Matrix(model.transition)
    for item in hi.symmetries(model).relabellings():
        order = list(item.permutation)
        assert (transition.xreplace(item.parameters) - transition[order, order]).expand().is_zero_matrix


@pytest.mark.parametrize("seed", range(12))
def test_an_aggregated_chain_has_the_automorphisms_of_its_coloured_graph(seed):
    rng, graph = np.random.default_rng(seed), nx.petersen_graph() if seed < 2 else nx.cycle_graph(6)
    graph.add_edges_from(pair for pair in combinations(graph, 2) if seed > 3 and rng.random() < 0.5)
    classes = [int(seed % 2 and rng.random() < 0.3) for _ in graph]
    nx.set_node_attributes(graph, dict(enumerate(classes)), "class")
    found = hi.symmetries(builders.aggregated_markov(classes, graph.edges), time_limit=None)
    assert found.order == sum(1 for _ in nx.vf2pp_all_isomorphisms(graph, graph, "class"))


def test_large_groups_and_large_searches_are_not_enumerated():
    assert hi.symmetries(builders.free(20, "normal"), time_limit=None).order == math.factorial(20)
    ring = [[f"a{(j - i) % 12}" if i != j else "*" for j in range(12)] for i in range(12)]
    assert hi.symmetries(hi.HMM(ring, [["*", "*"]] * 12), time_limit=None).order == 12 * 4
    assert hi.symmetries(hi.HMM(free(8), poisson(*(f"{k}*u" for k in range(1, 9)))), time_limit=None).order == 1


def test_a_symmetric_point_is_its_own_image():
    found = pickle.loads(pickle.dumps(hi.symmetries(hi.HMM([[0.9, 0.1], [0.1, 0.9]], [[0.3, 0.7], [0.3, 0.7]]))))
    assert (found.order, found.solutions) == (2, 1)
    assert found.to_dict()["generators"][0]["permutations"] == {"states": [1, 0]}


def test_an_unfinished_count_is_a_lower_bound():
    for found in (
        hi.symmetries(builders.free(3, 2), time_limit=0),
        hi.symmetries(hi.HMM(free(2), [["a^2", "*"], ["b^3", "*"]])),
    ):
        assert (found.complete, found.solutions) == (False, None) and "at least 1" in str(found)
