from fractions import Fraction
from itertools import product

import pytest
import sympy

import hmmident as hi

sofic = pytest.importorskip("sofic")
examples = pytest.importorskip("sofic.examples")


def with_edges(cls, edges, start):
    machine = cls(initial_distribution=start)
    for state in "AB":
        machine.graph.add_state(state)
    for edge in edges:
        machine.add_transition(*edge)
    return machine


MOVES = [("A", "A", 0.7), ("A", "B", 0.3), ("B", "A", 1.0)]
EMITTING = [("A", "A", "x", 0.25), ("A", "A", "x", 0.25), ("A", "B", "y", 0.5), ("B", "A", "y", 1.0)]


def moore():
    machine = with_edges(sofic.MooreHMM, MOVES, {"B": 1.0})
    machine.set_emission_distribution("A", {"x": 0.2, "y": 0.8})
    machine.set_emission_distribution("B", {"x": 1.0})
    return machine


@pytest.mark.parametrize(
    "machine",
    [
        examples.golden_mean(0.3),
        examples.even_process(0.4),
        with_edges(sofic.MealyHMM, EMITTING, {"A": 0.1, "B": 0.9}),
        with_edges(sofic.MealyHMM, EMITTING, {}),
        moore(),
    ],
)
def test_word_probabilities(machine):
    model = hi.convert(machine)
    for word in product(model.symbols, repeat=3):
        assert float(model.probability(word)) == pytest.approx(machine.word_probability(word))


def test_chains_and_automata():
    chain = with_edges(sofic.MarkovChain, MOVES, {"A": 1.0})
    automaton = with_edges(sofic.ProbabilisticFiniteAutomaton, EMITTING, {"A": 1.0})
    assert float(hi.convert(chain).probability("ABA")) == pytest.approx(chain.words_of_length(3)["A", "B", "A"])
    assert float(hi.convert(automaton).probability("xyy")) == pytest.approx(automaton.string_probability("xyy"))


def test_symbols_become_parameters():
    p = sympy.Symbol("p", positive=True)
    machine = with_edges(sofic.MealyHMM, [("A", "A", 0, p), ("A", "B", 1, 1 - p), ("B", "A", 0, 1)], {"A": 1})
    assert hi.convert(machine).at({"p": "1/3"}).probability([0, 1]) == Fraction(2, 9)


def test_other_machines_are_refused():
    with pytest.raises(hi.ModelError, match="NMachine cannot"):
        hi.convert(sofic.NMachine())
