"""A time limit with a progress line, for symbolic work whose cost cannot be foreseen."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

from hmmident.errors import HmmidentError, ModelError, quoted
from hmmident.progress import progress

DEFAULT_SECONDS = 10.0

_REFRESH_SECONDS = 0.25
_TERM_PRODUCTS_PER_SECOND = 2e6
"""A cautious speed for polynomial products. One call into FLINT cannot be interrupted, so it must not be started."""


class TimeLimitError(HmmidentError):
    """Symbolic work ran out of time. Analyses catch it, and return what they have proved."""


class Budget:
    """The time left for a job. Loops call ``check``, and name what they are doing with ``step``.

    >>> Budget(0).check()
    Traceback (most recent call last):
    hmmident.algebra.budget.TimeLimitError: The time limit of 0 s was reached.
    """

    def __init__(self, seconds: float | None = None, show: Callable[[str], None] | None = None) -> None:
        if seconds is not None and (isinstance(seconds, bool) or not isinstance(seconds, Real) or not seconds >= 0):
            raise ModelError(f"time_limit must be a number of seconds, or None for no limit, not {quoted(seconds)}.")
        self.seconds = math.inf if seconds is None else float(seconds)
        self._started = self._shown = time.monotonic()
        self._deadline = self._started + self.seconds
        self._show, self._step = show, "working"

    def step(self, text: str) -> None:
        self._step = text
        self.check()

    def check(self, seconds_needed: float = 0.0) -> None:
        """Raise ``TimeLimitError`` unless there is that much time left."""
        now = time.monotonic()
        if now + seconds_needed >= self._deadline:
            raise TimeLimitError(f"The time limit of {self.seconds:g} s was reached.")
        if self._show and now - self._shown > _REFRESH_SECONDS:
            self._shown = now
            self._show(f"{self._step} ({now - self._started:.0f} s)")

    def afford(self, first: Any, second: Any) -> None:
        """``check``, before a product, a division or a greatest common divisor of two polynomials."""
        self.check(len(first) * len(second) / _TERM_PRODUCTS_PER_SECOND)

    def lift(self) -> None:
        """Remove the limit, so that what has been found can be put in its final form."""
        self._deadline = math.inf

    @contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Give a block a fraction of the time left, and leave it quietly if that runs out."""
        deadline, now = self._deadline, time.monotonic()
        self._deadline = now + (deadline - now) * fraction
        try:
            yield
        except TimeLimitError:
            pass
        finally:
            self._deadline = deadline


@contextmanager
def budgeted(seconds: float | None, title: str) -> Iterator[Budget]:
    """A ``Budget`` that shows its progress on a terminal."""
    with progress(title) as show:
        yield Budget(seconds, show)
