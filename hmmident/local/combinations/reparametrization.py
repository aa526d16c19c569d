"""A model without its redundancy: some parameters are fixed, and the rest written in the estimable combinations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import combinations, count, islice
from typing import Any

import numpy as np

from hmmident.algebra.budget import Budget
from hmmident.algebra.expressions import FLOATS, FRACTIONS, Expression, name, number
from hmmident.algebra.linear import rank
from hmmident.algebra.solving import simplified, solve
from hmmident.equivalence.parametrized.cases import formula
from hmmident.errors import UndecidedError
from hmmident.local.combinations.sampling import Sampler
from hmmident.local.combinations.search import Group, connected
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.points import sample_values
from hmmident.models import Model
from hmmident.models.blocks import Block as Entries
from hmmident.results import Block, Result, listing, result

_TRIAL_POINTS = 24
_MOST_FIXINGS = 200
_ROUNDING = 1e-9

Change = dict[str, Expression]


@result
class Reparametrization(Result):
    """A model of full rank whose processes are processes of the original. It is locally identifiable."""

    model: Model
    definitions: dict[str, Any]
    """Each new parameter, as an estimable combination of the old ones."""
    substitution: dict[str, Any]
    """What stands in ``model`` for each old parameter that is gone."""
    relative: tuple[str, ...]
    """Old parameters that remain, but whose values depend on those of the fixed ones and so estimate nothing."""
    covers: bool
    """Whether ``model`` had valid values for the process at each of 24 random valid points of the original."""

    def report(self) -> Iterator[Block]:
        if not self.substitution:
            yield "The model needs no reparametrization: it has full rank."
            return
        yield f"The model has full rank, {len(self.model.parameters):,}, with"
        yield from (formula(value, f"{key} = ") for key, value in self.substitution.items())
        if self.definitions:
            yield "In the old parameters, the new ones are"
            yield from (formula(value, f"{key} = ") for key, value in self.definitions.items())
        if self.relative:
            yield f"The values of {listing(self.relative)} depend on the choice of the fixed ones."
        if not self.covers:
            yield "This is local: some processes of the original may need values that are not valid in the new model."


class Reparametrizer:
    """Tries to fix parameters at 1 or 0 so that the combinations can be solved for the others."""

    def __init__(self, sampler: Sampler, values: Mapping[str, Any], budget: Budget) -> None:
        self._sampler, self._design, self._values, self._budget = sampler, sampler.design, dict(values), budget
        trials = (sample_values(self._design, sampler.rng, 1000) for _ in range(_TRIAL_POINTS))
        self._trials = [{key: float(value) for key, value in trial.items()} for trial in trials]

    def run(
        self, functions: Sequence[Expression], groups: Sequence[Group], resolved: Sequence[Group]
    ) -> Reparametrization:
        taken = set(self._design.model.parameters)
        fresh = (f"theta{k}" for k in count(1) if f"theta{k}" not in taken)
        definitions: Change = {}
        change: Change = {}
        relative: list[str] = []
        covers, clusters = True, _clusters(functions, groups)
        for done, (names, fix, own) in enumerate(clusters):
            named, best = {next(fresh): function for function in own}, (0, Change())
            if all(group in resolved for group in groups if group.names[0] in names):
                with self._budget.share(1 / (len(clusters) - done)):
                    for trial in self._solutions(names, fix, named):
                        if (best := max(best, trial, key=lambda item: item[0]))[0] == _TRIAL_POINTS:
                            break
            definitions |= named if best[0] else {}
            change |= best[1] if best[0] else self._fixing(fix, change)
            relative += [key for key in names if key not in change]
            covers &= best[0] == _TRIAL_POINTS
        change = {key: change[key] for key in self._design.names if key in change}
        new, old = ({key: value.to_sympy() for key, value in part.items()} for part in (definitions, change))
        return Reparametrization(self._model(definitions, change), new, old, tuple(relative), covers)

    def _solutions(self, names: list[str], fix: list[str], named: Change) -> Iterator[tuple[int, Change]]:
        """Changes of parameters, each with the number of trial points whose process it reaches with valid values."""
        limits = _limits(self._design, names)
        for chosen in [fix, *islice(combinations(names[::-1], len(fix)), _MOST_FIXINGS)]:
            for value in (1, 0):
                self._budget.step(f"fixing {listing(chosen, 4)}")
                fixed, rest = dict.fromkeys(chosen, number(value)), [key for key in names if key not in chosen]
                with suppress(ArithmeticError):
                    solution = solve([f.substitute(fixed) - name(key) for key, f in named.items()], rest, self._budget)
                    if len(solution.values) < len(rest) or solution.stuck or solution.contradicted:
                        continue
                    change = fixed | solution.values
                    reached = sum(_is_reached(point, named, change, limits) for point in self._trials)
                    if reached and self._keeps_rank(dict.fromkeys(chosen, Fraction(value))):
                        yield reached, change

    def _keeps_rank(self, fixed: Mapping[str, Fraction]) -> bool:
        """Whether the other parameters make up for these at these values."""
        try:
            visible = self._sampler.draw(fixed).visible
        except ArithmeticError:
            return False
        moved = visible.directions[:, np.isin(visible.names, list(fixed))]
        return visible.rank == self._sampler[0].visible.rank and rank(visible.field, moved) == len(fixed)

    def _fixing(self, fix: list[str], earlier: Change) -> Change:
        """Values for the parameters that keep the rank: the model's own if they do, or else simple valid ones."""
        held = {key: value.arguments[0] for key, value in earlier.items() if value.constant is not None}
        own = {key: Fraction(repr(x)) if isinstance(x, float) else x for key, x in self._values.items()}
        for grid in (0, 10, 10, 100, 1000, 10**6):
            values = sample_values(self._design, self._sampler.rng, grid) if grid else own
            if values.keys() >= set(fix) and self._keeps_rank(held | {key: values[key] for key in fix}):
                return {key: number(values[key]) for key in fix}
        raise UndecidedError(f"No values were found at which {listing(fix)} can be fixed.")

    def _model(self, definitions: Change, change: Change) -> Model:
        original = self._design.model
        entries = {e for block in original.blocks for e in block.expressions.values() if change.keys() & e.names}
        replaced = {entry: simplified(entry.substitute(change)) for entry in entries}
        bounds = {key: ends for key, ends in original.bounds.items() if key not in change}
        model = original.map_blocks(lambda block: _rewritten(block, replaced), _bounds=bounds)
        if len(self._values) == len(original.parameters):
            with suppress(ArithmeticError, ValueError):
                exact = original.exact and all(f.is_rational for f in definitions.values())
                values = {
                    key: f.evaluate(self._values, FRACTIONS if exact else FLOATS) for key, f in definitions.items()
                }
                return model.with_values({key: (self._values | values)[key] for key in model.parameters})
        return model


def _clusters(
    functions: Sequence[Expression], groups: Sequence[Group]
) -> list[tuple[list[str], list[str], list[Expression]]]:
    """Groups, joined where a combination involves several: their names, those to fix, and their combinations."""
    involved = [[not set(f.names).isdisjoint(group.names) for group in groups] for f in functions]
    incidence = np.concatenate([np.reshape(involved, (len(functions), len(groups))), np.eye(len(groups))]) > 0
    return [
        (
            [key for k in part for key in groups[k].names],
            [key for k in part for key in groups[k].fix],
            [f for f, row in zip(functions, incidence, strict=False) if row[part].any()],
        )
        for part in connected(incidence)
    ]


def _limits(design: Design, names: list[str]) -> set[tuple[Expression, float, float]]:
    """The ranges of the entries and parameters that involve ``names``."""
    limits = {(name(key), *ends) for key, ends in design.model.bounds.items() if key in names}
    for block in (block for block in design.model.blocks if block.kind not in ("real", "covariance")):
        lowest, highest = 2 * _ROUNDING * (block.kind == "positive"), 1 if block.kind == "unit" else math.inf
        for place, entry in block.expressions.items():
            is_diagonal = block.kind == "rates" and place % (block.shape[0] + 1) == 0
            if not is_diagonal and not set(entry.names).isdisjoint(names):
                limits.add((entry, lowest, highest))
    return limits


def _is_reached(point: dict[str, float], named: Change, change: Change, limits: Any) -> bool:
    try:
        new = point | {key: f.evaluate(point, FLOATS) for key, f in named.items()}
        old = point | {key: f.evaluate(new, FLOATS) for key, f in change.items()}
        same = all(math.isclose(f.evaluate(old, FLOATS), new[key], rel_tol=1e-6) for key, f in named.items())
        return same and all(a - _ROUNDING <= f.evaluate(old, FLOATS) <= b + _ROUNDING for f, a, b in limits)
    except (ArithmeticError, ValueError):
        return False


def _rewritten(block: Entries, replaced: Mapping[Expression, Expression]) -> Entries:
    if replaced.keys().isdisjoint(block.expressions.values()):
        return block
    entries = {place: replaced.get(entry, entry) for place, entry in block.expressions.items()}
    numbers = block.numbers.ravel().copy()
    for place in [place for place, entry in entries.items() if entry.constant is not None]:
        numbers[place] = entries.pop(place).constant
    return replace(block, numbers=numbers.reshape(block.shape), written=entries, stars=())
