"""A model's entries as a table of cells, and the change of parameters that a permutation of those cells induces."""

import decimal
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from hmmident.algebra.budget import Budget
from hmmident.algebra.expressions import FRACTIONS, Arithmetic, Expression, name, number
from hmmident.algebra.solving import solve
from hmmident.equivalence.symmetries.automorphisms import Cells
from hmmident.errors import ModelError
from hmmident.models import Cohorts, Model
from hmmident.models.chain import Step
from hmmident.models.laws import Law

_DIGITS = 120
_DECIMALS = Arithmetic(
    lambda fraction: decimal.Decimal(fraction.numerator) / fraction.denominator,
    {
        "exp": decimal.Decimal.exp,
        "log": decimal.Decimal.ln,
        "sqrt": decimal.Decimal.sqrt,
        "expit": lambda x: 1 / (1 + (-x).exp()),
    },
)

_Placed = tuple[Any, ...]
"""A block, its role, and arrays that broadcast to its shape: a cell's kind within the role, source and target."""


def _outline(law: Law) -> Hashable:
    return law.family, law.trials, tuple(block.shape for block in law.blocks), tuple(map(_outline, law.parts))


def _layout(model: Model) -> tuple[list[tuple[str, range]], list[_Placed]]:
    """The layers of states that can be permuted on their own, and where each block lies among them."""
    layers: list[tuple[str, range]] = []
    placed: list[_Placed] = []

    def layer(title: str, size: int) -> np.ndarray:
        first = layers[-1][1].stop if layers else 0
        layers.append((title, range(first, first + size)))
        return np.arange(first, first + size)

    for k, chain in enumerate(model.cohorts):
        prefix = f"cohorts[{k}]." if isinstance(model, Cohorts) else ""
        now, steps = layer(f"{prefix}states", chain.size), chain.steps[: chain.length]
        placed += [(block, block.name, 0, now, now) for block in filter(None, [chain.initial_block])]
        for time, step in enumerate(steps):
            placed += _emitting(step, (k, time), now)
            if step.transition and not (chain.time_varying and time == len(steps) - 1):
                then = layer(f"{prefix}steps[{time + 1}].states", chain.size) if chain.time_varying else now
                placed.append((step.transition, step.transition.name, 0, now[:, None], now := then))
    return layers, placed


def _emitting(step: Step, role: Hashable, states: np.ndarray) -> Iterator[_Placed]:
    letters = np.arange(step.letters or 0)
    if step.joint:
        yield step.joint, role, letters[:, None, None], states[:, None], states
    if step.emission:
        yield step.emission, role, letters, states[:, None], states[:, None]
    for state, law in zip(states, step.laws, strict=False):
        outline = _outline(law)
        for k, block in enumerate(law.blocks):
            yield block, (role, outline, k), np.arange(block.numbers.size).reshape(block.shape), state, state


def _entries(placed: list[_Placed]) -> list[Expression]:
    return [
        block.expressions.get(place) or number(value)
        for block, *_ in placed
        for place, value in enumerate(block.rational.ravel().tolist())
    ]


def _numbered(labels: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


class Table:
    """The entries of a model with named parameters. Functions are told apart by their values at random points."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.model = model
        self.layers, placed = _layout(model)
        self.entries = _entries(placed)
        self.only_stars = not any(block.written for block in model.blocks)
        """If so, every permutation that preserves ``cells`` induces a change of parameters."""
        self._is_rational = all(entry.is_rational for entry in set(self.entries))
        (self._point, self._labels), (_, others) = self._sample(rng), self._sample(rng)
        fixed = [label == other for label, other in zip(self._labels, others, strict=True)]
        kinds, sources, targets = (
            np.concatenate([np.broadcast_to(item[axis], item[0].shape).ravel() for item in placed])
            for axis in (2, 3, 4)
        )
        roles = np.repeat(_numbered(item[1] for item in placed), [item[0].numbers.size for item in placed])
        self.cells = Cells(
            layers=np.repeat(np.arange(len(self.layers)), [len(states) for _, states in self.layers]),
            kinds=_numbered(zip(roles.tolist(), kinds.tolist(), strict=True)),
            sources=sources,
            targets=targets,
            colours=_numbered(label if constant else None for label, constant in zip(self._labels, fixed, strict=True)),
            ties=_numbered((cell,) if fixed[cell] else label for cell, label in enumerate(self._labels)),
        )

    def _sample(self, rng: np.random.Generator) -> tuple[dict[str, Fraction], list[Hashable]]:
        names = self.model.parameters
        # Small values keep exp and expit from saturating; the other scales are for the domains of log and sqrt.
        for scale in [Fraction(1, 2**68), Fraction(1, 2**60), Fraction(1, 2**54), Fraction(-1, 2**62)] * 8:
            draws = zip(names, rng.integers(1, 2**60, len(names)).tolist(), strict=True)
            point = {key: Fraction(draw) if self._is_rational else draw * scale for key, draw in draws}
            try:
                return point, self._values(self.entries, point)
            except ArithmeticError:
                continue
        raise ModelError("No point was found at which every entry is a real number.")

    def _values(
        self, entries: list[Expression], point: Mapping[str, Fraction], change: Mapping[str, Expression] | None = None
    ) -> list[Hashable]:
        """Labels that are equal for equal entries, at ``point`` or at its image under ``change``."""
        arithmetic = FRACTIONS if self._is_rational else _DECIMALS
        with decimal.localcontext(decimal.Context(prec=_DIGITS)):
            values = {key: arithmetic.number(value) for key, value in point.items()}
            values |= {key: value.evaluate(values, arithmetic) for key, value in (change or {}).items()}
            distinct = {entry: entry.evaluate(values, arithmetic) for entry in dict.fromkeys(entries)}
            if not self._is_rational:
                distinct = {entry: f"{x:.60e}" if abs(x) > 1e-100 else 0 for entry, x in distinct.items()}
        return [distinct[entry] for entry in entries]

    def cells_at_values(self) -> Cells:
        """The cells, coloured also by the entries at the model's values, or at generic ones where it has none."""
        point = self.model.at()
        entries = _entries(_layout(point)[1])
        labels = self._values(entries, self._point)
        if not point.exact and not point.parameters:
            labels = [f"{float(entry.arguments[0]):.12e}" for entry in entries]
        return replace(self.cells, colours=_numbered(zip(self.cells.colours.tolist(), labels, strict=True)))

    def induced(self, image: np.ndarray, among: np.ndarray, budget: Budget) -> dict[str, Expression] | bool | None:
        """New values of the parameters that put entry ``image[k]`` in cell k, for each k in ``among``.

        ``False`` if there are none, and ``None`` if that is undecided.
        """
        moves = {self.entries[k]: target for k, target in zip(among.tolist(), image[among].tolist(), strict=True)}
        pairs = [(entry, self.entries[target]) for entry, target in moves.items()]
        forced = {entry.arguments[0]: target for entry, target in pairs if entry.kind == "name"}
        if self.only_stars:
            return _moved(forced)
        matches = filter(None, (_matched(*pair) for pair in reversed(pairs)))
        if self._fits(guess := {key: value for match in matches for key, value in match.items()} | forced, moves):
            return _moved(guess)
        primed = {key: name(f"{key}'") for entry in moves for key in entry.names if key not in forced}
        if not primed:
            return False
        unchanged = {f"{key}'": name(key) for key in primed}
        solution = solve((entry.substitute(forced | primed) - target for entry, target in pairs), unchanged, budget)
        found = {key.removesuffix("'"): value.substitute(unchanged) for key, value in solution.values.items()}
        if self._fits(forced | found, moves):
            return _moved(forced | found)
        is_unique = not solution.stuck and solution.values.keys() == unchanged.keys()
        return False if is_unique or solution.contradicted else None

    def _fits(self, change: Mapping[str, Expression], moves: Mapping[Expression, int]) -> bool:
        try:
            return self._values(list(moves), self._point, change) == [self._labels[k] for k in moves.values()]
        except ArithmeticError:
            return False


def _moved(change: Mapping[str, Expression]) -> dict[str, Expression]:
    return {key: value for key, value in change.items() if value != name(key)}


def _matched(pattern: Any, target: Any) -> dict[str, Expression] | None:
    """What to put for the names in ``pattern`` so that it is written like ``target``, if the two have one shape."""
    if not isinstance(pattern, Expression) or not isinstance(target, Expression):
        return {} if pattern == target else None
    if pattern.kind == "name":
        return {pattern.arguments[0]: target}
    if pattern.kind != target.kind or len(pattern.arguments) != len(target.arguments):
        return None
    parts = list(map(_matched, pattern.arguments, target.arguments))
    return None if None in parts else {key: value for part in parts for key, value in (part or {}).items()}
