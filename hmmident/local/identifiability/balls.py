"""Real numbers as balls of hundreds of digits, for entries that no finite field represents faithfully."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from hmmident.algebra.expressions import Arithmetic
from hmmident.algebra.fields import Field

_Value = TypeVar("_Value")

FEWEST_BITS = 768
MOST_BITS = 1 << 15


class PrecisionLostError(ArithmeticError):
    """A ball holds zero and is too wide to be taken for it."""


class Balls(Field):
    """python-flint's ``arb``s. A ball without zero is certainly not zero; a very small one around it counts as zero."""

    def __init__(self, bits: int) -> None:
        from flint import arb

        self.bits, self._ball, self._negligible = bits, arb, arb(2) ** -(bits // 2)
        functions = {"exp": arb.exp, "log": arb.log, "sqrt": arb.sqrt, "expit": lambda x: 1 / (1 + (-x).exp())}
        self.arithmetic = Arithmetic(self.number, functions)

    def number(self, value: Any) -> Any:
        if isinstance(value, Fraction):
            return self._ball(value.numerator) / value.denominator
        return value if isinstance(value, self._ball) else self._ball(value)

    def array(self, values: Any) -> np.ndarray:
        values = np.asarray(values, dtype=object)
        balls = map(self.number, values.ravel().tolist())
        return np.fromiter(balls, dtype=object, count=values.size).reshape(values.shape)

    def nonzero(self, array: np.ndarray) -> np.ndarray:
        return np.array([self._is_nonzero(ball) for ball in array.ravel().tolist()], dtype=bool).reshape(array.shape)

    def _is_nonzero(self, ball: Any) -> bool:
        if not ball.contains(0):
            return True
        if not ball.rad() < self._negligible:
            raise PrecisionLostError
        return False


def with_balls(job: Callable[[Balls], _Value], bits: int = FEWEST_BITS) -> _Value:
    """Run ``job`` at ever higher precision, until its zeros are sharp. Raises ``PrecisionLostError`` at the limit."""
    from flint import ctx

    while True:
        try:
            with ctx.workprec(bits):
                return job(Balls(bits))
        except PrecisionLostError:
            if (bits := 2 * bits) > MOST_BITS:
                raise
