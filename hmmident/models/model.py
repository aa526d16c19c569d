"""What every model is: immutable blocks of entries, an arithmetic, and perhaps named parameters with values."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hmmident.algebra.fields import Array, Field
from hmmident.algebra.floating import RR
from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError, quoted
from hmmident.files import PathLike, write_atomically
from hmmident.models.blocks import Block
from hmmident.models.precision import DOUBLE, Precision
from hmmident.models.validation import Validated, validate
from hmmident.models.values import Value, check_names, filled, read_bounds, read_values, substituted, values_of
from hmmident.results import listing

if TYPE_CHECKING:
    from hmmident.models.chain import Chain


class Model:
    """The base of ``HMM``, ``IndexedHMM``, ``TimeVaryingHMM`` and ``Cohorts``."""

    _FIELDS: ClassVar[tuple[str, ...]] = ("exact", "_rounding", "notes", "_values", "_bounds")

    exact: bool
    """Whether the numbers are fractions. If not, they are floats known to ``precision``."""
    notes: tuple[str, ...]
    """What was done to the entries as given, such as rescaling rounded rows."""
    _rounding: Precision
    _values: dict[str, Value]
    _bounds: dict[str, tuple[float, float]]

    @property
    def cohorts(self) -> tuple["Chain", ...]:
        """The chains that are seen on their own: the model itself, unless it is ``Cohorts``."""
        raise NotImplementedError

    def map_blocks(self, change: Callable[[Any], Block], **fields: Any) -> Self:
        """The model with ``change`` applied to each block in the order of ``blocks``, unchecked."""
        raise NotImplementedError

    def _own_blocks(self) -> Iterator[Block]:
        raise NotImplementedError

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(self._own_blocks())

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names in the entries, and those of the entries written ``*``."""
        return tuple(dict.fromkeys(key for block in self.blocks for key in block.parameters))

    @property
    def values(self) -> dict[str, Value]:
        return dict(self._values)

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The stated ranges of parameters; an open end is infinite."""
        return dict(self._bounds)

    @property
    def is_symbolic(self) -> bool:
        """Whether some parameter has no value."""
        return len(self._values) < len(self.parameters)

    @property
    def precision(self) -> Precision:
        return Precision() if self.exact else self._rounding

    @cached_property
    def field(self) -> Field:
        """The field of the entries of ``at()``: rationals, floats or rational functions."""
        if (point := self.at()) is not self:
            return point.field
        if not self.parameters:
            return QQ if self.exact else RR
        from hmmident.algebra.symbolic import RationalFunctions

        return RationalFunctions(entry for block in self.blocks for entry in block.expressions.values())

    def at(self, values: Mapping[Any, Any] | None = None) -> Self:
        """The model with numbers in place of the parameters that have a value, here or in its own ``values``.

        >>> import hmmident as hi
        >>> hi.HMM([["1-p", "p"], [1, 0]], [[1, 0], [0, 1]]).at({"p": "1/4"}).initial.tolist()
        [Fraction(4, 5), Fraction(1, 5)]
        """
        return self._point if values is None else self.with_values(values)._point

    def with_values(self, values: Mapping[Any, Any], *, exact: bool | Precision | None = None) -> Self:
        """The model with its names kept, and ``values`` added to its own."""
        written = read_values(values, exact is True)
        if not written:
            return self
        checked = validate(written, exact)
        model = self if checked.exact or not self.exact else self.floating(checked.precision)
        coarser = model.exact == checked.exact
        rounding = model._rounding.coarser(checked.precision) if coarser else model._rounding
        return model._replaced(_rounding=rounding)._with_checked_values(self._values | values_of(checked.blocks))

    def without_values(self) -> Self:
        """The same structure, for generic answers."""
        return self._replaced(_values={})

    def noted(self, *notes: str) -> Self:
        """The model with further ``notes``."""
        point = {"_point": self.at().noted(*notes)} if self._values else {}
        return self._replaced(notes=(*self.notes, *notes), **point) if notes else self

    def known_at(self, values: Mapping[str, Any], point: Self) -> Self:
        """A floating model with ``values``, at which it is known to be ``point``: nothing is evaluated or checked."""
        return self._replaced(_values={key: float(values[key]) for key in self.parameters}, _point=point)

    def floating(self, precision: Precision = DOUBLE) -> Self:
        """The model in floating point, known no better than ``precision``."""
        return self.map_blocks(
            lambda block: replace(block, numbers=RR.array(block.numbers)),
            exact=False,
            _rounding=self.precision.coarser(precision),
            _values={key: float(value) for key, value in self._values.items()},
        )

    def as_rounded(self) -> Self | None:
        """For an exact model that was given in decimals: the floating one that takes them as rounded."""
        return self.floating(self._rounding) if self.exact and self._rounding.relative else None

    def freed(self, known_initial: bool = False, zeros: str = "structural") -> Self:
        """A model of numbers as one of unknowns with values, named like ``transition[0,1]``; any other as it is."""
        if zeros not in ("structural", "estimated"):
            raise ModelError(f'zeros must be "structural" or "estimated", not {quoted(zeros)}.')
        if self.parameters:
            return self
        held = [chain.initial_block for chain in self.cohorts if known_initial]
        values: dict[str, Value] = {}

        def free(block: Block) -> Block:
            if any(block is start for start in held):
                return block
            freed, numbers = block.freed(zeros == "estimated"), block.numbers.ravel().tolist()
            values.update((key, numbers[place]) for key, place in freed.star_parameters())
            return freed

        return self.map_blocks(free)._replaced(_values=values, _point=self)

    def to_dict(self) -> dict[str, Any]:
        """The model in the file format ``hmmident/1``."""
        from hmmident.models.writing import to_dict

        return to_dict(self)

    def save(self, path: PathLike) -> None:
        """Write a model file, atomically. ``load`` gives the same model back."""
        from hmmident.models.writing import to_text

        write_atomically(path, to_text(self.to_dict()))

    def require_values(self, job: str) -> Self:
        """``at()``, refusing a model in which some parameter has no value."""
        if (point := self.at()).parameters:
            raise ModelError(f"{job} needs numbers: give values for {listing(point.parameters, 6)}.")
        return point

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("Models are immutable. Build another, or use at() or with_values().")

    def __getstate__(self) -> dict[str, Any]:
        return {key: self.__dict__[key] for key in self._FIELDS}

    def __eq__(self, other: object) -> bool:
        """Whether the two are written alike. ``compare`` tells whether they are the same process."""
        return isinstance(other, Model) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(tuple((block.name, block.shape) for block in self.blocks))

    def _replaced(self, **fields: Any) -> Self:
        model = object.__new__(type(self))
        model.__dict__.update({key: self.__dict__[key] for key in self._FIELDS if key in self.__dict__}, **fields)
        return model

    def _validate(self, exact: bool | Precision | None, values: Any, bounds: Any) -> None:
        """Finish a constructor that has stored ``Written`` entries where the blocks belong."""
        if not isinstance(exact, bool | Precision | None):
            raise ModelError(f"exact must be True, False or None, not {quoted(exact)}.")
        own: list[Any] = list(self._own_blocks())
        checked = validate([*own, *read_values(values, exact is True)], exact)
        blocks = iter(checked.blocks)
        self._adopt(self.map_blocks(lambda _: next(blocks)), checked, values_of(list(blocks)), bounds)

    def _adopt(self, model: "Model", checked: Validated, values: dict[str, Value], bounds: Any) -> None:
        model = model._replaced(exact=checked.exact, _rounding=checked.precision, notes=checked.notes)
        model = model._replaced(_bounds=read_bounds(bounds, model.parameters))._with_checked_values(values)
        for chain in model.cohorts:
            chain.check_start()
        self.__dict__.update(model.__getstate__())

    def _with_checked_values(self, values: dict[str, Value]) -> Self:
        check_names("values", values, self.parameters)
        for key, value in values.items():
            lowest, highest = self._bounds.get(key, (-math.inf, math.inf))
            if not lowest <= float(value) <= highest:
                raise ModelError(f"The value {value} of {key} is outside its bounds, {lowest} to {highest}.")
        model = self._replaced(_values={key: value if self.exact else float(value) for key, value in values.items()})
        model.at()
        return model

    @cached_property
    def _point(self) -> Self:
        if not self._values:
            return self
        given = {key: Fraction(repr(x)) if isinstance(x, float) else x for key, x in self._values.items()}
        try:
            entries = {id(block): substituted(block, given) for block in self.blocks}
            irrational = any(isinstance(entry, float) for block in entries.values() for entry in block.values())
            exact = self.exact and not irrational
            point = self.map_blocks(lambda block: filled(block, entries[id(block)], exact, self.precision))
            point = point._replaced(
                exact=exact,
                _rounding=self._rounding if exact == self.exact else DOUBLE,
                _values={},
                _bounds={key: ends for key, ends in self._bounds.items() if key not in given},
            )
            for chain in point.cohorts:
                chain.check_start()
        except ModelError as error:
            raise ModelError(f"At the given values: {error}") from None
        return point


def public(field: Field, array: Array) -> np.ndarray:
    """An array as users get it: read-only, of floats, ``Fraction``s or SymPy expressions."""
    result = field.sympy_array(array) if hasattr(field, "sympy_array") else np.array(array)
    result.flags.writeable = False
    return result
