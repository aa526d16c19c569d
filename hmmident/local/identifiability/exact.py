"""Ranks of exact and generic models: modulo random primes or, for logarithms and roots, in ball arithmetic.

A rank modulo a prime at any point is a lower bound, so a full rank is proved. A lower one is repeated with fresh
primes, points and words until the chance that all were unlucky is below ``FAILURE_PROBABILITY``.
"""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import TypeVar

import numpy as np

from hmmident.algebra.expressions import Expression
from hmmident.algebra.lifting import Lift
from hmmident.algebra.modular import PRIME_BITS, PRIME_COUNT, Modular
from hmmident.errors import ModelError
from hmmident.local.identifiability.balls import Balls, PrecisionLostError, with_balls
from hmmident.local.identifiability.design import Design
from hmmident.local.identifiability.finding import Finding
from hmmident.local.identifiability.letters import leaves
from hmmident.local.identifiability.points import exponents, random_field, real_point, sample_values
from hmmident.local.identifiability.visible import Visible, check_size, visible_space
from hmmident.models.densities import largest_count
from hmmident.models.laws import FINITE

FAILURE_PROBABILITY = 1e-12
MAX_BALL_PARAMETERS = 300

_MOST_TRIALS = 12
_MOST_LIFTING_PRIMES = 2000
_Value = TypeVar("_Value")


def with_prime(job: Callable[[Modular], _Value], rng: np.random.Generator, exponentials: bool = False) -> _Value:
    """Run ``job`` modulo a random prime, and modulo another if that one divides a denominator."""
    for _ in range(5):
        try:
            return job(random_field(rng, exponentials))
        except ZeroDivisionError:
            continue
    raise ModelError("An entry's derivative, or the stationary law, is not defined at the model's values.")


def has_residues(design: Design, functions: Iterable[Expression] = ()) -> bool:
    """Whether the entries, and the derivatives of ``functions``, have values modulo a prime."""
    slopes = [slope for function in functions for slope in function.gradient().values()]
    return exponents([*(() if design.is_rational else design.distinct_entries), *slopes]) is not None


def by_words(design: Design, rng: np.random.Generator, exponentials: bool = False) -> Finding:
    """The rank at the design's values, generic in the parameters that have none."""
    if not has_residues(design):
        return _by_balls(design, rng)

    def trial() -> Visible:
        return with_prime(lambda field: visible_space(design, field, rng), rng, exponentials or not design.is_rational)

    spaces, size = [trial()], len(design.names)
    method = "gradients of random weighted words, modulo random primes"
    if not design.is_rational:
        method += ", with exponentials as variables bound by the linear relations among their exponents"
    if spaces[0].rank == size:
        return Finding(design, size, size, method, frozenset(), 0.0)
    chance = _unlucky_chance(spaces[0])
    while (failure := (size + 1) * chance ** len(spaces)) > FAILURE_PROBABILITY and len(spaces) < _MOST_TRIALS:
        spaces.append(trial())
    rank = max(space.rank for space in spaces)
    best = tuple(space for space in spaces if space.rank == rank)
    moved = frozenset().union(*(space.moved_names() for space in best))
    return Finding(design, rank, rank, method, moved, min(failure, 1.0), spaces=best)


def _unlucky_chance(space: Visible) -> float:
    """A bound on the chance that a non-zero minor vanishes: at the random residues, by Schwartz and Zippel's lemma,
    or because the prime divides its coefficients."""
    design = space.point.design
    entries, chains = design.distinct_entries, design.model.cohorts
    nodes = [node for entry in entries for node in entry.nodes()]
    divisors = {n for n in nodes if n.kind == "expit" or (n.kind == "power" and n.arguments[1] < 0)}
    per_entry = max((entry.degree for entry in entries), default=1) + sum(divisor.degree for divisor in divisors)
    laws = [law for chain in chains for step in chain.steps for law in step.laws]
    counts = (sum(int(largest_count(leaf)) for leaf in leaves(law) if leaf.family in FINITE) for law in laws)
    per_step = 2 + max((len(law.coordinates) ** 2 + n for law, n in zip(laws, counts, strict=True)), default=0)
    steps = max(len(seen) + chain.size for chain, seen in zip(chains, space.times, strict=True))
    degree = (space.rank + 1) * (steps + 1) * per_step * (2 * per_entry + 1)
    constants = [*design.values.values(), *(node.arguments[0] for node in nodes if node.kind == "number")]
    fixed = [block.rational.parts for block in design.model.blocks]
    denominators = {c.denominator for c in constants}.union(*(np.unique(below).tolist() for _, below in fixed))
    numerators = [*(abs(c.numerator) for c in constants), *(int(np.max(np.abs(above))) for above, _ in fixed)]
    bits = (
        sum(d.bit_length() for d in denominators)
        + max(numerators).bit_length()
        + 2 * design.parametrization.size.bit_length()
    )
    # Primes that suit exponentials are rarer, and their subgroups smaller than the field.
    rarity = 1 if design.is_rational else 100
    return min(0.5, rarity * degree * (2.0 ** (1 - PRIME_BITS) + bits / (PRIME_BITS - 1) / PRIME_COUNT))


def in_balls(
    design: Design, values: dict[str, Fraction], read: Callable[[Visible], _Value], rng: np.random.Generator
) -> _Value:
    """``read`` of the visible space at ``values``, in ball arithmetic."""
    check_size(design, MAX_BALL_PARAMETERS, "entries or functions with log, sqrt or nested exponentials")

    def job(field: Balls) -> _Value:
        point = real_point(design, field, values)
        if not all(slope.is_finite() for slope in point.jacobian[2]):
            raise ModelError("An entry has no finite derivative at the model's values.")
        return read(Visible(point, rng))

    try:
        return with_balls(job)
    except (PrecisionLostError, ZeroDivisionError):
        raise ModelError("A derivative is not defined at this point, or needs more than 9,000 digits.") from None


def real_values(design: Design, rng: np.random.Generator) -> dict[str, Fraction]:
    return sample_values(design, rng, 1 << 60)


def _by_balls(design: Design, rng: np.random.Generator) -> Finding:
    def read(space: Visible) -> Finding:
        digits = math.floor(space.field.bits / 2 * math.log10(2))  # type: ignore[attr-defined]
        method = f"gradients of random weighted words in interval arithmetic, where zero means below 1e-{digits}"
        proved = 0.0 if space.rank == len(design.names) else None
        return Finding(design, space.rank, space.rank, method, space.moved_names(), proved)

    return in_balls(design, real_values(design, rng), read, rng)


def moves(finding: Finding, function: Expression, rng: np.random.Generator) -> bool:
    """Whether an invisible direction of an exact or generic design moves ``function``."""
    design = finding.design
    if not has_residues(design, [function]):
        return in_balls(design, real_values(design, rng), lambda space: bool(space.moves([function])[0]), rng)
    rational = all(slope.is_rational for slope in function.gradient().values())
    spaces = finding.spaces if finding.spaces and rational else by_words(design, rng, exponentials=True).spaces
    try:
        return any(space.moves([function])[0] for space in spaces)
    except ZeroDivisionError:
        raise ModelError("The function is not defined at the model's values.") from None


def directions(design: Design, rank: int, values: dict[str, Fraction], rng: np.random.Generator) -> np.ndarray | None:
    """The invisible directions at ``values``, or ``None`` if the rank there is not ``rank``.

    They are fractions, from as many primes as those need and checked modulo one more; floats if entries are irrational.
    """
    if not design.is_rational:
        found = in_balls(design, values, lambda space: space.directions.astype(float), rng)
        return found if len(found) == len(design.names) - rank else None
    lift, guess, misses = Lift(), None, 0
    for _ in range(_MOST_LIFTING_PRIMES):
        space = with_prime(lambda field: visible_space(design, field, rng, values), rng)
        if space.rank != rank:
            if (misses := misses + 1) > 1:
                return None
        elif guess is not None and (space.field.array(guess) == space.directions).all():
            return np.array(guess)
        else:
            guess = lift.add(space.directions, space.rref[1].tobytes())
    raise ModelError("The exact directions have over 15,000 digits. Ask model.floating() for them instead.")
