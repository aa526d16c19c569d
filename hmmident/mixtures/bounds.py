"""Guaranteed bounds on cross-entropy, entropy and Kullback-Leibler divergence."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Literal, NamedTuple, get_args

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.mixtures.components import HEIGHT, HEIGHT_ERROR, ROUNDING, Components
from hmmident.mixtures.envelopes import Piece, check_envelope_size, enclosing_pieces
from hmmident.mixtures.mixture import Mixture, checked_mixture
from hmmident.results import Block, Result, count, result

Method = Literal["quadrature", "adaptive", "combinatorial"]

# The tails beyond the span hold at most exp(-1800) of the mass, and the size limits keep the root mean square of a
# log-density under 1e250, so by Cauchy-Schwarz they add less than 1e-100. Underflow of a density adds less than 1e-40.
_TAILS = 1e-30
_PIECE_TOLERANCE = 1e-16

_METHOD_NAMES = {
    "quadrature": "Gauss-Legendre quadrature with a proved remainder",
    "adaptive": "the adaptive envelope bounds",
    "combinatorial": "the combinatorial envelope bounds",
}


@result
class Bounds(Result):
    """An interval, in nats, that holds the true value whether or not it is as narrow as was asked.

    ``converged`` tells whether ``gap`` is within ``requested_gap``. ``rounding`` is the part of the gap that allows for
    floating-point rounding, which no refinement removes. ``slabs`` counts the intervals that were integrated.
    """

    quantity: str
    lower: float
    upper: float
    method: str
    requested_gap: float
    rounding: float
    slabs: int

    _derived = ("value", "gap", "converged")

    @property
    def value(self) -> float:
        """The middle of the interval."""
        return (self.lower + self.upper) / 2

    @property
    def gap(self) -> float:
        """The width of the interval."""
        return 0.0 if self.lower == self.upper else self.upper - self.lower

    @property
    def converged(self) -> bool:
        """Whether the interval is as narrow as was asked."""
        return self.gap <= self.requested_gap

    def __contains__(self, value: float) -> bool:
        return bool(self.lower <= value <= self.upper)

    def report(self) -> Iterator[Block]:
        if self.lower == math.inf:
            yield f"The {self.quantity} is infinite: the first mixture has mass below 0, where the second has none."
            return
        yield f"The {self.quantity} lies between {self.lower!r} and {self.upper!r} nats."
        yield (
            f"The gap is {self.gap:.2g}, from {_METHOD_NAMES[self.method]} on {count(self.slabs, 'slab')}. "
            f"The allowance for rounding is {self.rounding:.2g}."
        )
        if self.converged:
            return
        if self.method != "quadrature":
            yield f'These bounds are not refined; method="quadrature" narrows them towards {self.requested_gap:.2g}.'
        else:
            cause = "double precision" if self.rounding > self.gap / 100 else "the finest slabs allowed"
            yield (
                f"The requested gap of {self.requested_gap:.2g} was not reached: it is beyond {cause} for these "
                "mixtures. The bounds still hold."
            )


class _Interval(NamedTuple):
    lower: float
    upper: float
    rounding: float
    slabs: int


def kl_divergence(first: Mixture, second: Mixture, *, gap: float = 1e-10, method: Method = "quadrature") -> Bounds:
    """Bounds on ``KL(first || second)``, the mean of ``log(first / second)`` under ``first``.

    The default method refines until the bounds are within ``gap`` of each other, or says that it could not.
    ``"combinatorial"`` gives CELB and CEUB of Nielsen and Sun, Entropy 18, 442 (2016), and ``"adaptive"`` the tighter
    bounds of their section 2.1; neither is refined.

    >>> bounds = kl_divergence(Mixture.normal([0.5, 0.5], [-1, 1], 1), Mixture.normal(1, 0, 2))
    >>> round(bounds.lower, 9), round(bounds.upper, 9), bounds.converged
    (0.10631636, 0.10631636, True)
    """
    return _bounds("KL divergence", checked_mixture("first", first), checked_mixture("second", second), gap, method)


def cross_entropy(first: Mixture, second: Mixture, *, gap: float = 1e-10, method: Method = "quadrature") -> Bounds:
    """Bounds on the mean of ``-log second`` under ``first``. The options are those of ``kl_divergence``.

    >>> first, second = Mixture.exponential(1, 2), Mixture.exponential([0.5, 0.5], [1, 10])
    >>> cross_entropy(first, second).value in cross_entropy(first, second, method="combinatorial")
    True
    """
    return _bounds("cross-entropy", checked_mixture("first", first), checked_mixture("second", second), gap, method)


def entropy(mixture: Mixture, *, gap: float = 1e-10, method: Method = "quadrature") -> Bounds:
    """Bounds on the differential entropy. The options are those of ``kl_divergence``.

    >>> 1 - math.log(2) in entropy(Mixture.exponential(1, rates=2))
    True
    """
    return _bounds("entropy", checked_mixture("mixture", mixture), mixture, gap, method)


def _bounds(quantity: str, first: Mixture, second: Mixture, gap: float, method: str) -> Bounds:
    _check_options(gap, method)
    f, g, gap, relative = first.components, second.components, float(gap), quantity == "KL divergence"
    if g.shape and not f.shape:
        return Bounds(quantity, math.inf, math.inf, method, gap, 0.0, 0)
    if f.shape and not g.shape:
        raise ModelError(
            f"The {quantity} from the {first.family} family to the normal one is not supported. "
            "Give two normal mixtures, or any two of exponential, Rayleigh and Gamma."
        )
    # A density on log x is x times the density on x. That factor cancels from a divergence.
    jacobian = float(f.shape > 0 and not relative)
    if method == "quadrature":
        found = _refined(f, g, float(relative), jacobian, gap)
    else:
        check_envelope_size(f)
        found = _enveloped(f, g, jacobian, method == "adaptive")
        if relative:
            found = _difference(found, _enveloped(f, f, jacobian, method == "adaptive"))
    lower = max(found.lower, 0.0) if relative else found.lower
    return Bounds(quantity, lower, found.upper, method, gap, found.rounding, found.slabs)


def _check_options(gap: object, method: object) -> None:
    if isinstance(gap, bool) or not isinstance(gap, Real) or not float(gap) > 0:
        raise ModelError(f"gap must be a positive number, such as 1e-10, not {quoted(gap)}.")
    if method not in (known := get_args(Method)):
        raise ModelError(f"The method {quoted(method)} is not one of {', '.join(known)}.{suggestion(method, known)}")


def _enclosure(value: float, remainder: float, rounding: float, slabs: int) -> _Interval:
    rounding += _TAILS + 2 * ROUNDING * (abs(value) + remainder)
    return _Interval(value - (remainder + rounding), value + (remainder + rounding), 2 * rounding, slabs)


def _difference(first: _Interval, second: _Interval) -> _Interval:
    lower, upper = first.lower - second.upper, first.upper - second.lower
    rounding, slabs = first.rounding + second.rounding, first.slabs + second.slabs
    return _Interval(math.nextafter(lower, -math.inf), math.nextafter(upper, math.inf), rounding, slabs)


def _refined(f: Components, g: Components, own: float, jacobian: float, gap: float) -> _Interval:
    """Quadrature, repeated with a stricter tolerance for each slab while the remainders add up to too much."""
    from hmmident.mixtures.quadrature import integrate  # numba is slow to import

    for share in (1e-3, 1e-6, 1e-9):
        tolerance = max(share * min(gap, 1e100), _TAILS)
        value, remainder, rounding, slabs = integrate(
            f.table, f.shape, g.table, g.shape, own, jacobian, *f.span(), tolerance
        )
        found = _enclosure(value, remainder, rounding, slabs)
        if found.upper - found.lower <= gap or remainder < rounding / 64:
            break
    return found


def _enveloped(f: Components, g: Components, jacobian: float, adaptive: bool) -> _Interval:
    """Bounds on the cross-entropy from functions below and above log g."""
    below, above = enclosing_pieces(g, *f.span(), adaptive)
    low, high = (_piecewise(f, g, pieces, jacobian) for pieces in (above, below))
    return _Interval(low.lower, high.upper, (low.rounding + high.rounding) / 2, max(low.slabs, high.slabs))


def _piecewise(f: Components, g: Components, pieces: list[Piece], jacobian: float) -> _Interval:
    """The cross-entropy with ``pieces`` in place of log g.

    Each piece has a closed form, but in differences of distribution functions that cancel on thin or distant slabs.
    Quadrature gives the same number with a bound on its error.
    """
    from hmmident.mixtures.quadrature import integrate

    parts = []
    for start, stop, row, lift in pieces:
        line = g.table[[row]]
        line[0, HEIGHT] += lift
        line[0, HEIGHT_ERROR] += 6 * abs(lift) + 2 * len(g.table)
        parts.append(integrate(f.table, f.shape, line, g.shape, 0.0, jacobian, start, stop, _PIECE_TOLERANCE))
    value, remainder, rounding, _ = map(math.fsum, zip(*parts, strict=True))
    return _enclosure(value, remainder, rounding, len(pieces))
