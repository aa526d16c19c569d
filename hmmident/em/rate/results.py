"""The results of rate distortion, and the running record of the best bounds."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hmmident.errors import HmmidentError, ModelError
from hmmident.results import Block, Result, Table, count, result

MAX_STATE_DIMENSION = 4096
PATIENCE = 30


@dataclass
class Search:
    """The best bounds so far, with the feasible channel or state that proves the upper one."""

    gap: float
    lower: float = 0.0
    upper: float = math.inf
    witness: Any = None
    rates: list[float] = field(default_factory=list)
    taus: list[np.ndarray] = field(default_factory=list)
    interrupted: bool = False
    _narrowest: float = math.inf
    _narrowed_at: int = 0

    @property
    def converged(self) -> bool:
        return self.upper - self.lower <= self.gap

    def raise_lower(self, lower: float) -> None:
        self.lower = max(self.lower, float(lower))

    def reduce_upper(self, upper: float, witness: Any) -> None:
        if upper < self.upper:
            self.upper, self.witness = max(float(upper), 0.0), witness

    def forget_bounds(self) -> None:
        self.lower, self.upper, self.witness = 0.0, math.inf, None

    def record(self, rate: float, tau: np.ndarray) -> None:
        self.rates.append(rate)
        self.taus.append(tau)
        width = max(abs(rate - self.lower), 1e-14)
        if width < 0.9 * self._narrowest:
            self._narrowest, self._narrowed_at = width, len(self.rates)

    def stalled(self) -> bool:
        """Whether rounding has ended all progress."""
        return len(self.rates) - self._narrowed_at > PATIENCE

    def restart_patience(self) -> None:
        self._narrowest, self._narrowed_at = math.inf, len(self.rates)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C ends the search with the bounds so far."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted = True

    def require_witness(self) -> None:
        if self.upper < math.inf:
            return
        if self.interrupted:
            raise KeyboardInterrupt
        raise HmmidentError("The limit is within rounding of the edge of the feasible set. Loosen it slightly.")

    def outcome(self, max_iterations: int) -> dict[str, Any]:
        """The fields that every ``CertifiedRate`` has."""
        unfinished = "iteration limit" if len(self.rates) > max_iterations else "stalled by rounding"
        return {
            "rate": self.upper,
            "lower": min(self.lower, self.upper),
            "upper": self.upper,
            "status": "converged" if self.converged else "interrupted" if self.interrupted else unfinished,
            "history": np.array(self.rates),
        }


@result
class CertifiedRate(Result):
    """A rate in nats between a dual bound and the mutual information of a feasible channel or state."""

    rate: float
    """The rate that the returned channel or state achieves, which is ``upper``."""
    lower: float
    upper: float
    status: str
    history: np.ndarray
    """The mutual information after each m-step."""
    _derived = ("converged", "iterations", "bits")

    @property
    def converged(self) -> bool:
        """Whether the bounds are within the gap asked for. They hold either way."""
        return self.status == "converged"

    @property
    def iterations(self) -> int:
        return max(0, len(self.history) - 1)

    @property
    def bits(self) -> float:
        return self.rate / math.log(2)

    def report(self) -> Iterable[Block]:
        yield f"The rate is {self.rate:.9g} nats ({self.bits:.9g} bits)."
        yield f"It lies between {self.lower:.13g} and {self.upper:.13g}, after {count(self.iterations, 'iteration')}."
        if not self.converged:
            yield f"The bounds hold, but are {self.upper - self.lower:.1e} apart, wider than asked ({self.status})."


@result
class RateDistortion(CertifiedRate):
    """The classical rate at a limit. With several limits, ``distortion`` and ``multiplier`` are arrays."""

    channel: np.ndarray
    """``channel[x][y] = P(y | x)``, or ``[s][x][y]`` with side information."""
    output: np.ndarray
    """The law of the output, or ``output[s][y] = P(y | s)``."""
    distortion: Any
    """The mean distortion of ``channel``."""
    multiplier: Any
    """Minus the slope of the rate in the limit: the paper's ``-tau``. Infinite at an end of the feasible range."""
    multiplier_history: np.ndarray


class JointState(NamedTuple):
    """A state of reference and output, in orthonormal bases of the two given by columns.

    Without ``populations``, ``core`` is the state. With them, it is the sum of ``core`` on the vectors ``|i,i>``
    and of ``populations[i][j]`` on the diagonal, at ``|i,j>``. The core may then be empty.
    """

    reference_basis: np.ndarray
    output_basis: np.ndarray
    core: np.ndarray
    populations: np.ndarray | None = None

    def output(self) -> np.ndarray:
        inputs, outputs = self.reference_basis.shape[1], self.output_basis.shape[1]
        if self.populations is None:
            marginal = np.einsum("abac->bc", self.core.reshape(inputs, outputs, inputs, outputs))
        else:
            marginal = np.diag(self.populations.sum(0) + np.pad(self.core.diagonal(), (0, outputs - len(self.core))))
        return self.output_basis @ marginal @ self.output_basis.conj().T

    def dense(self) -> np.ndarray:
        size = len(self.reference_basis) * len(self.output_basis)
        if size > MAX_STATE_DIMENSION:
            raise ModelError(f"The state has dimension {size:,}, too large to write out. Use compact_state.")
        state = self.core
        if self.populations is not None:
            state, pairs = np.diag(self.populations.ravel()), np.arange(len(self.core)) * (len(self.core) + 1)
            state[np.ix_(pairs, pairs)] += self.core
        basis = np.kron(self.reference_basis, self.output_basis)
        return basis @ state @ basis.conj().T


@result
class QuantumRateDistortion(CertifiedRate):
    """The entanglement-assisted rate at a limit, as a quantum mutual information."""

    compact_state: JointState
    distortion: float
    multiplier: float
    """Minus the slope of the rate in the limit."""

    @property
    def state(self) -> np.ndarray:
        """The optimal state of reference and output, in that tensor order."""
        return self.compact_state.dense()

    @property
    def output(self) -> np.ndarray:
        """Its marginal on the output."""
        return self.compact_state.output()


@result
class RateDistortionCurve(Result):
    """Rates at many limits, as arrays in the order of ``limits``."""

    limits: np.ndarray
    rates: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    multipliers: np.ndarray
    converged: bool

    def report(self) -> Iterable[Block]:
        width = float((self.upper - self.lower).max())
        yield f"The rate in nats at {count(len(self.limits), 'limit')}, each within {width:.1e}."
        if not self.converged:
            yield "Some bounds are wider than asked."
        shown = np.unique(np.linspace(0, len(self.limits) - 1, 11).round().astype(int))
        yield Table(("limit", "rate"), [(self.limits[k].tolist(), float(self.rates[k])) for k in shown])
