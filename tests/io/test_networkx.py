from fractions import Fraction

import networkx as nx
import numpy as np

import hmmident as hi
from hmmident.io import to_networkx


def test_the_graph_holds_the_model():
    model = hi.HMM([[0.9, 0.1], [1, 0]], [[1, 0], [0.5, 0.5]], [0, 1], states="ab", symbols="xy")
    graph = to_networkx(model)
    assert np.array_equal(nx.to_numpy_array(graph), model.transition.astype(float))
    assert graph.nodes["a"] == {"initial": 0, "emission": {"x": 1}}


def test_indexed_matrices_have_an_edge_for_each_symbol():
    graph = to_networkx(hi.IndexedHMM([[["1/3"]], [["2/3"]]], symbols="xy"))
    assert list(graph.edges(keys=True, data="probability")) == [
        (0, 0, "x", Fraction(1, 3)),
        (0, 0, "y", Fraction(2, 3)),
    ]


def test_rates_names_and_steps():
    graph = to_networkx(hi.HMM(rates=[["-k", "k"], ["*", "*"]], emission=[{"family": "poisson", "rate": 2}] * 2))
    assert list(graph.edges(data="rate")) == [(0, 1, "k"), (1, 0, "*")]
    assert graph.nodes[1]["emission"] == {"family": "poisson", "rate": 2}
    steps = [{"emission": np.eye(2)}, {"emission": np.eye(2), "transition": [[0, 1], [1, 0]]}]
    edges = [list(to_networkx(hi.TimeVaryingHMM(steps, [1, 0]), step=k).edges) for k in (0, 1)]
    assert edges == [[(0, 0), (1, 1)], [(0, 1), (1, 0)]]
