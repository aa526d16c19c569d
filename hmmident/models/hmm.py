"""The two homogeneous models: the paper's pair (W, V), and its Y-indexed matrices."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hmmident.errors import ModelError
from hmmident.models.chain import Chain, Step, is_transposed, read_step
from hmmident.models.entries import is_listed, read
from hmmident.models.laws import Law
from hmmident.models.model import public
from hmmident.models.precision import Precision
from hmmident.models.system import System


class Homogeneous(Chain):
    """A chain whose one step repeats."""

    @cached_property
    def joint(self) -> np.ndarray:
        """``joint[y][i][j]``: the probability that state i emits y and moves to j."""
        return public(self.field, self.system().joint)

    @cached_property
    def transition(self) -> np.ndarray:
        if self.continuous_time:
            raise ModelError("A model in continuous time has rates, not one transition matrix.")
        return public(self.field, self.at().steps[0].moves(self.field, self.size))

    def like(self, system: System, *, states: Any = None, **options: Any) -> "HMM | IndexedHMM":
        """The model of a stochastic ``system`` over this model's field, with its symbols, length and precision."""
        point = self.at()
        options = {"states": states, "symbols": self.symbols, "length": self.length} | options
        options["exact"] = True if point.exact else point.precision
        parts = (system.matrices, system.emission, system.initial)
        convert = getattr(system.field, "sympy_array", lambda array: array)
        matrices, emission, initial = (None if part is None else convert(part) for part in parts)
        initial = "stationary" if initial is None else initial
        return (
            IndexedHMM(matrices, initial, **options)
            if emission is None
            else HMM(matrices, emission, initial, **options)
        )

    def indexed(self) -> "IndexedHMM":
        """The same process as Y-indexed matrices."""
        system = self.system()
        model = self.like(System(system.field, system.initial, system.joint, None, system.final), states=self.states)
        assert isinstance(model, IndexedHMM)
        return model

    def function_form(self) -> "HMM":
        """The same process as a function of a chain on pairs (state, last symbol): equations (6) and (7).

        >>> HMM([[0.9, 0.1], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]).function_form().states
        ('0,0', '0,1', '1,0', '1,1')
        """
        system = self.system()
        size, letters, field = system.size, system.letters, system.field
        onward = system.joint.transpose(1, 2, 0).reshape(size, size * letters)
        emission = field.array(np.tile(np.eye(letters, dtype=np.int64), (size, 1)))
        pairs = System(field, system.start @ onward, np.repeat(onward, letters, axis=0), emission, None)
        model = self.like(pairs, states=[f"{x},{y}" for x in self.state_labels for y in self.symbol_labels])
        assert isinstance(model, HMM)
        return model


class HMM(Homogeneous):
    """A hidden Markov model: the state emits a symbol, and then moves.

    ``transition[i][j] = P(next j | now i)`` and ``emission[i][y] = P(y | i)``; ``convention="column"`` takes their
    transposes. An entry is a number, an expression in named parameters (text or SymPy), or ``"*"`` for an unknown.
    A row of ``emission`` may be a law, such as ``{"family": "poisson", "rate": 3}``. ``rates``, a generator, takes the
    place of ``transition`` in continuous time. ``initial=None`` is the stationary law of an irreducible chain.
    ``exact`` forces fractions or floats; by default, decimals as people type them are exact.

    >>> HMM([["1-p", "p"], ["r", "1-r"]], [[1, 0], [0.5, 0.5]])
    <HMM: 2 states, 2 symbols, 2 parameters, stationary, exact>
    """

    def __init__(
        self,
        transition: Any = None,
        emission: Any = None,
        initial: Any = None,
        *,
        states: Sequence[Any] | None = None,
        symbols: Sequence[Any] | None = None,
        exact: bool | Precision | None = None,
        convention: str = "row",
        rates: Any = None,
        length: int | None = None,
        values: Mapping[Any, Any] | None = None,
        bounds: Mapping[Any, Any] | None = None,
    ) -> None:
        if (transition is None) == (rates is None) or emission is None:
            raise ModelError("An HMM needs emission, and either transition or rates.")
        if rates is not None and length is not None:
            raise ModelError("rates cannot go with length: a model in continuous time is observed at any times.")
        moves = transition if rates is None else rates
        step = read_step("", emission, moves, rates=rates is not None, convention=convention, exact=exact)
        self._build([step], initial, length, (states, symbols), exact=exact, values=values, bounds=bounds)

    @classmethod
    def from_function(
        cls,
        transition: Any,
        function: Sequence[Any] | Mapping[Any, Any] | Callable[[Any], Any],
        initial: Any = None,
        **options: Any,
    ) -> "HMM":
        """A chain seen through a function: each state's symbol, as a list, a mapping or a callable on the states.

        >>> HMM.from_function([[0, 1, 0], [0, 0, 1], [1, 0, 0]], ["closed", "closed", "open"]).symbols
        ('closed', 'open')
        """
        moves: Any = options.get("rates") if transition is None else transition
        if not is_listed(moves):
            raise ModelError("An HMM needs either transition or rates, as a list of rows.")
        if callable(function) or isinstance(function, Mapping):
            states = options.get("states") or range(moves.shape[0] if hasattr(moves, "shape") else len(moves))
            function = [function(state) if callable(function) else function.get(state) for state in states]
        if not isinstance(function, Iterable) or not all(isinstance(shown, Hashable) for shown in function):
            raise ModelError("The function must give every state one symbol, such as a string or an integer.")
        symbols = options.pop("symbols", None) or list(dict.fromkeys(function))
        if any(shown is None for shown in function) or not set(function) <= set(symbols):
            raise ModelError("The function must give every state one of the symbols.")
        emission = np.array([[shown == symbol for symbol in symbols] for shown in function])
        transposed = is_transposed(options.get("convention", "row"))
        return cls(transition, emission.T if transposed else emission, initial, symbols=symbols, **options)

    @cached_property
    def emission(self) -> np.ndarray | tuple[Law, ...]:
        """The emission matrix, or each state's law."""
        step = self.at().steps[0]
        return public(self.field, step.emission.array(self.field)) if step.emission else step.laws

    @cached_property
    def rates(self) -> np.ndarray | None:
        return public(self.field, self.at().steps[0].moves(self.field, self.size)) if self.continuous_time else None


class IndexedHMM(Homogeneous):
    """Y-indexed matrices: ``joint[y][i][j] = P(emit y, next j | now i)``. The other arguments are as for ``HMM``.

    >>> IndexedHMM([[["1/2", 0], [0, 0]], [[0, "1/2"], [1, 0]]]).probability([0, 1, 0])
    Fraction(0, 1)
    """

    def __init__(
        self,
        joint: Any,
        initial: Any = None,
        *,
        states: Sequence[Any] | None = None,
        symbols: Sequence[Any] | None = None,
        exact: bool | Precision | None = None,
        convention: str = "row",
        length: int | None = None,
        values: Mapping[Any, Any] | None = None,
        bounds: Mapping[Any, Any] | None = None,
    ) -> None:
        block: Any = read("joint", "probabilities", joint, 3, transpose=is_transposed(convention), exact=exact is True)
        self._build([Step(joint=block)], initial, length, (states, symbols), exact=exact, values=values, bounds=bounds)
