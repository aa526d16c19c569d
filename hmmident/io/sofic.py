"""Stochastic generators of sofic."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hmmident.errors import ModelError, quoted
from hmmident.io.foreign import library_class
from hmmident.models import HMM, IndexedHMM
from hmmident.models.entries import check_size

_EDGE_EMITTING = {"MealyHMM", "ProbabilisticFiniteAutomaton"}


def from_sofic(machine: Any) -> HMM | IndexedHMM:
    """The model of a Mealy or Moore HMM, an epsilon-machine, a probabilistic automaton or a Markov chain.

    SymPy probabilities become named parameters. Without an initial distribution the start is stationary.
    """
    name, kinds = library_class(machine, "sofic"), {cls.__name__ for cls in type(machine).__mro__}
    if not kinds & {*_EDGE_EMITTING, "MooreHMM", "MarkovChain"}:
        raise ModelError(f"sofic's {name} cannot be converted: it is not a finite chain with probabilities.")
    states, edges = list(machine.states()), list(machine.transitions())
    index = {state: k for k, state in enumerate(states)}
    if stray := [state for state in machine.initial_distribution if state not in index]:
        raise ModelError(f"The {name} starts in {quoted(stray[0])}, which is not one of its states.")
    start = [machine.initial_distribution.get(state, 0) for state in states]
    initial = start if machine.initial_distribution else "stationary"
    moves = [((index[edge.source], index[edge.target]), edge.data.get("prob", 0)) for edge in edges]
    alphabet = {*getattr(machine, "observation_alphabet", ()), *getattr(machine, "output_alphabet", ())}
    if kinds & _EDGE_EMITTING:
        emitted = [edge.data.get("emission") for edge in edges]
        if None in emitted:
            raise ModelError(f"The {name} cannot be converted: it has a move that emits nothing.")
        symbols = _numbered(alphabet | set(emitted))
        entries = (((symbols[symbol], *place), p) for symbol, (place, p) in zip(emitted, moves, strict=True))
        joint = _summed((len(symbols), len(states), len(states)), entries)
        return IndexedHMM(joint, initial, states=states, symbols=list(symbols))
    transition = _summed((len(states), len(states)), moves)
    if "MarkovChain" in kinds:
        return HMM.from_function(transition, states, initial, states=states)
    rows = [machine.graph.state_attrs(state).get("emission_dist") or {} for state in states]
    symbols = _numbered(alphabet.union(*rows))
    emission = [[row.get(symbol, 0) for symbol in symbols] for row in rows]
    return HMM(transition, emission, initial, states=states, symbols=list(symbols))


def _numbered(symbols: set[Any]) -> dict[Any, int]:
    ordered = sorted(symbols, key=None if all(isinstance(symbol, int) for symbol in symbols) else str)
    return {symbol: k for k, symbol in enumerate(ordered)}


def _summed(shape: tuple[int, ...], entries: Iterable[tuple[tuple[int, ...], Any]]) -> np.ndarray:
    check_size("The machine", int(np.prod(shape)))
    array = np.zeros(shape, dtype=object)
    for place, probability in entries:
        array[place] += probability
    return array
