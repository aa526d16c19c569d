"""What the exact and the floating test of Lemma 14 return, and the reasons that they share."""

from typing import NamedTuple

from hmmident.models.system import System


class Outcome(NamedTuple):
    verdict: bool | None
    reason: str
    system: System | None = None
    """The HMM, with its start."""
    error: float = 0.0
    """How far the entries of a floating ``system`` may be off."""


FOUND = "The matrices U[y] = joint[y] @ inverse(transition) share eigenvectors in which no probability is negative."
SINGULAR = Outcome(False, "The transition matrix is singular, which that of a minimal HMM with this start is not.")
SINGULAR_FROM_START = Outcome(None, "The transition matrix is singular, and only the start makes the model minimal.")
NOT_COMMUTING = Outcome(False, "The matrices U[y] = joint[y] @ inverse(transition) do not commute.")
DEFECTIVE = Outcome(False, "A matrix U[y] = joint[y] @ inverse(transition) is not diagonalizable.")
COMPLEX = Outcome(False, "A matrix U[y] = joint[y] @ inverse(transition) has complex eigenvalues.")
UNSCALABLE = Outcome(False, "A common eigenvector of the matrices U[y] sums to zero, so it is no law of a state.")
NOT_FOUND = Outcome(
    None, "Some states would emit alike, which leaves polynomial inequalities; a search found no solution of them."
)


def negative(part: str) -> Outcome:
    return Outcome(False, f"The common eigenvectors of the matrices U[y] force a negative {part} probability.")
