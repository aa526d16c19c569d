"""Study designs: a chain that changes with time, and cohorts that share parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar, Self

from hmmident.errors import ModelError
from hmmident.models.blocks import Block
from hmmident.models.chain import Chain, Step, read_step
from hmmident.models.keys import checked_keys
from hmmident.models.model import Model
from hmmident.models.precision import Precision
from hmmident.models.validation import Validated
from hmmident.results import count

MAX_STEPS = 10_000
MAX_COHORTS = 10_000


class TimeVaryingHMM(Chain):
    """A chain seen for ``len(steps)`` symbols, each step with its own ``emission`` and ``transition``.

    A step without a transition leaves the state where it is. The other arguments are as for ``HMM``.

    >>> TimeVaryingHMM([{"emission": [["a", "*"], ["b", "*"]]}, {"emission": [[1, 0], [0, 1]]}], ["w", "1-w"])
    <TimeVaryingHMM: 2 states, 2 symbols, length 2, 3 parameters, exact>
    """

    time_varying: ClassVar[bool] = True

    def __init__(
        self,
        steps: Sequence[Mapping[str, Any]],
        initial: Any,
        *,
        states: Sequence[Any] | None = None,
        symbols: Sequence[Any] | None = None,
        exact: bool | Precision | None = None,
        convention: str = "row",
        length: int | None = None,
        values: Mapping[Any, Any] | None = None,
        bounds: Mapping[Any, Any] | None = None,
    ) -> None:
        if not isinstance(steps, list | tuple) or not 0 < len(steps) <= MAX_STEPS:
            raise ModelError(f"steps must be a list of 1 to {MAX_STEPS:,} objects with emission and transition.")
        if initial is None or isinstance(initial, str):
            raise ModelError("A model with steps needs initial as a row: it has no stationary law.")
        read = []
        for time, spec in enumerate(steps):
            spec = checked_keys(f"steps[{time}]", spec, ["emission", "transition"], required=["emission"])
            arguments = (f"steps[{time}].", spec["emission"], spec.get("transition"))
            read.append(read_step(*arguments, rates=False, convention=convention, exact=exact))
        if len({step.laws[0].coordinates if step.laws else None for step in read}) > 1:
            raise ModelError("Every step must emit the same kind of observation: symbols, or laws with like channels.")
        length = len(steps) if length is None else length
        self._build(read, initial, length, (states, symbols), exact=exact, values=values, bounds=bounds)
        if (self.length or 0) > len(steps):
            raise ModelError(f"length is {self.length}, but there are only {count(len(steps), 'step')}.")

    def followed_by(self, steps: Sequence[Step]) -> Self:
        """The chain with more ``steps``, taken unchecked from a model with the same states and arithmetic."""

        def moved(step: Step, time: int) -> Step:
            return step.map(lambda block: replace(block, name=f"steps[{time}].{block.name.partition('.')[2]}"))

        added = (moved(step, time) for time, step in enumerate(steps, len(self.steps)))
        return self._replaced(steps=(*self.steps, *added), length=len(self.steps) + len(steps))


class Cohorts(Model):
    """Models that share their named parameters, each seen on its own.

    >>> from hmmident.models import HMM
    >>> visits = [HMM([[1, 0], [0, 1]], [["1-p", "p"], [1, 0]], ["psi", "*"], length=k) for k in (1, 2)]
    >>> Cohorts(visits)
    <Cohorts: 2 cohorts, 2 parameters>
    """

    _FIELDS: ClassVar = (*Model._FIELDS, "_members")
    _members: tuple[Chain, ...]

    def __init__(
        self,
        models: Sequence[Chain],
        *,
        values: Mapping[Any, Any] | None = None,
        bounds: Mapping[Any, Any] | None = None,
        exact: bool | Precision | None = None,
    ) -> None:
        if not isinstance(models, list | tuple) or not 0 < len(models) <= MAX_COHORTS:
            raise ModelError(f"cohorts must be a list of 1 to {MAX_COHORTS:,} models.")
        if not all(isinstance(model, Chain) for model in models):
            raise ModelError("Each cohort must be one model: an HMM, an IndexedHMM or a TimeVaryingHMM.")
        is_exact = exact in (None, True) and all(model.exact for model in models)
        members = [model if is_exact else model.floating() for model in models]
        rounding = reduce(Precision.coarser, (model._rounding for model in members))
        notes = tuple(f"cohorts[{k}].{note}" for k, model in enumerate(models) for note in model.notes)
        self.__dict__.update(_members=tuple(_renamed(model, f"cohorts[{k}].") for k, model in enumerate(members)))
        shared_values, shared_bounds = (_merged(members, what) for what in ("values", "bounds"))
        if bounds is not None and not isinstance(bounds, Mapping):
            raise ModelError("bounds must map the names of parameters to [lowest, highest].")
        self._adopt(self, Validated([], is_exact, rounding, notes), shared_values, {**shared_bounds, **(bounds or {})})
        if values is not None:
            self.__dict__.update(self.with_values(values, exact=exact).__getstate__())
        for cached in self.__dict__.keys() - set(self._FIELDS):
            del self.__dict__[cached]

    @property
    def cohorts(self) -> tuple[Chain, ...]:
        """Each cohort as a model of its own, with its share of the values and bounds."""
        if "_cohorts" not in self.__dict__:
            self.__dict__["_cohorts"] = tuple(map(self._share, self._members))
        return self.__dict__["_cohorts"]

    def _share(self, member: Chain) -> Chain:
        values, bounds = (
            {key: given[key] for key in member.parameters if key in given} if given else {}
            for given in (self._values, self._bounds)
        )
        return member._replaced(exact=self.exact, _rounding=self._rounding, _values=values, _bounds=bounds)

    def _own_blocks(self) -> Iterator[Block]:
        return (block for member in self._members for block in member.blocks)

    def map_blocks(self, change: Callable[[Any], Block], **fields: Any) -> Self:
        return self._replaced(_members=tuple(member.map_blocks(change) for member in self._members), **fields)

    def __repr__(self) -> str:
        return f"<Cohorts: {count(len(self._members), 'cohort')}, {count(len(self.parameters), 'parameter')}>"


def _local_name(name: str) -> str:
    return name.partition(".")[2] if name.startswith("cohorts[") else name


def _renamed(model: Chain, prefix: str) -> Chain:
    return model.map_blocks(lambda block: replace(block, name=prefix + _local_name(block.name)))


def _merged(models: Sequence[Chain], what: str) -> dict[str, Any]:
    """The cohorts' own values or bounds, under the names that their parameters have among cohorts."""
    merged: dict[str, Any] = {}
    for k, model in enumerate(models):
        given = getattr(model, what)
        stars = {key for block in model.blocks for key, _ in block.star_parameters()} if given else ()
        for key, value in given.items():
            if merged.setdefault(f"cohorts[{k}].{_local_name(key)}" if key in stars else key, value) != value:
                raise ModelError(f"The cohorts disagree on the {what} of {key}.")
    return merged
