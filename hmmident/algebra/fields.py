"""The matrix interface that every back end shares.

An algorithm is written once, with NumPy's operators (``+ - * / @``, indexing, ``np.concatenate``), and a ``Field``
for the few things that operators cannot say. Floats and rational functions are plain ``ndarray``s; rationals and
residues are ``ExactArray``s, which behave alike.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

Array = Any
"""An array over some field."""


class Field:
    """Makes arrays, tests for zero and eliminates."""

    exact = True

    def array(self, values: Any) -> Array:
        """An array of this field from integers, ``Fraction``s or a ``RationalArray``."""
        raise NotImplementedError

    def nonzero(self, array: Array) -> np.ndarray:
        return np.asarray(array != 0, dtype=bool)

    def rref(self, matrix: Array) -> tuple[Array, np.ndarray]:
        """The non-zero rows of the reduced row echelon form, and their pivot columns."""
        from hmmident.algebra.echelon import Echelon

        echelon = Echelon(self, matrix.shape[1])
        echelon.extend(matrix)
        return echelon.rref()

    def zeros(self, shape: int | Sequence[int]) -> Array:
        return self.array(np.zeros(shape, dtype=np.int64))

    def ones(self, shape: int | Sequence[int]) -> Array:
        return self.array(np.ones(shape, dtype=np.int64))

    def eye(self, size: int) -> Array:
        return self.array(np.eye(size, dtype=np.int64))


_JOINING = {np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack}
_REARRANGING = {np.broadcast_to, np.moveaxis, np.repeat, np.tile, np.delete, np.take, np.diagonal, np.roll}


class ExactArray:
    """Indexing and reshaping for an array that is stored as integer arrays of one shape, its ``parts``."""

    __slots__ = ()
    __array_ufunc__ = None
    field: Field

    @property
    def parts(self) -> tuple[np.ndarray, ...]:
        raise NotImplementedError

    def _from_parts(self, *parts: Any) -> Self:
        raise NotImplementedError

    def tolist(self) -> Any:
        raise NotImplementedError

    def _map(self, function: Callable[[np.ndarray], Any]) -> Self:
        return self._from_parts(*map(function, self.parts))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _JOINING:
            columns = zip(*(self.field.array(array).parts for array in args[0]), strict=True)
            return self._from_parts(*(function(parts, *args[1:], **kwargs) for parts in columns))
        if function in _REARRANGING:
            return self._map(lambda part: function(part, *args[1:], **kwargs))
        return NotImplemented

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.tolist(), dtype=dtype or object).reshape(self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape

    @property
    def ndim(self) -> int:
        return self.parts[0].ndim

    @property
    def size(self) -> int:
        return self.parts[0].size

    @property
    def T(self) -> Self:
        return self._map(np.transpose)

    def transpose(self, *axes: int) -> Self:
        return self._map(lambda part: part.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> Self:
        return self._map(lambda part: part.swapaxes(first, second))

    def reshape(self, *shape: Any) -> Self:
        return self._map(lambda part: part.reshape(*shape))

    def ravel(self) -> Self:
        return self._map(np.ravel)

    def copy(self) -> Self:
        return self._map(np.copy)

    def item(self) -> Any:
        return self.reshape(()).tolist()

    def sum(self, axis: int | None = None) -> Self:
        terms: Any = self.ravel() if axis is None else np.moveaxis(self, axis, -1)  # type: ignore[type-var]
        return terms @ self.field.ones(terms.shape[-1])

    def __len__(self) -> int:
        return len(self.parts[0])

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        index = (*index, ...) if isinstance(index, tuple) and not any(i is ... for i in index) else index
        return self._from_parts(*[part[index] for part in self.parts])

    def __eq__(self, other: object) -> Any:
        pairs = zip(self.parts, self.field.array(other).parts, strict=True)
        first, *rest = (mine == theirs for mine, theirs in pairs)
        return first & rest[0] if rest else first

    def __ne__(self, other: object) -> Any:
        return np.logical_not(self == other)

    def __bool__(self) -> bool:
        return bool(self.parts[0])

    def __radd__(self, other: Any) -> Self:
        return self.field.array(other) + self

    def __rsub__(self, other: Any) -> Self:
        return self.field.array(other) - self

    def __rmul__(self, other: Any) -> Self:
        return self.field.array(other) * self

    def __rtruediv__(self, other: Any) -> Self:
        return self.field.array(other) / self

    def __rmatmul__(self, other: Any) -> Self:
        return self.field.array(other) @ self

    def __neg__(self) -> Self:
        return 0 - self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({np.array2string(np.asarray(self), formatter={'all': str})})"
