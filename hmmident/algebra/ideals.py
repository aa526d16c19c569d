"""Polynomial ideals over the rationals: Groebner bases, and the splitting of a set of zeros into components.

Buchberger's algorithm is written here because FLINT's cannot be stopped on time, or when a polynomial factors.
Reference: Cox, Little and O'Shea, Ideals, Varieties, and Algorithms, chapters 2 and 4.
"""

import heapq
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from flint import fmpq_mpoly_ctx

from hmmident.algebra.budget import Budget
from hmmident.algebra.polynomials import Polynomial, complexity, distinct_factors, variables

Monomial = tuple[int, ...]


def normal_form(polynomial: Polynomial, basis: Sequence[Polynomial], budget: Budget) -> Polynomial:
    """What is left of ``polynomial`` when no leading term in ``basis`` divides any of its terms."""
    settled = index = 0
    while polynomial and settled < len(basis):
        budget.afford(polynomial, divisor := basis[index % len(basis)])
        quotient, polynomial = divmod(polynomial, divisor)
        settled, index = 1 if quotient else settled + 1, index + 1
    return polynomial


def _leading(polynomial: Polynomial) -> Monomial:
    return tuple(map(int, polynomial.monomial(0)))


def _divides(first: Monomial, second: Monomial) -> bool:
    return all(map(operator.le, first, second))


def groebner(
    generators: Sequence[Polynomial], budget: Budget, stop: Callable[[Polynomial], bool] | None = None
) -> tuple[list[Polynomial], bool]:
    """The reduced Groebner basis and ``True``; or, once a new member passes ``stop``, generators and ``False``."""
    basis: list[Polynomial] = []
    leads: list[Monomial] = []
    pairs: list[tuple[int, Monomial, int, int]] = []
    treated: set[frozenset[int]] = set()
    pending = sorted(generators, key=complexity, reverse=True)

    def follows_from_others(multiple: Monomial, i: int, j: int) -> bool:
        return sum(multiple) == sum(leads[i]) + sum(leads[j]) or any(
            {frozenset((i, k)), frozenset((j, k))} <= treated and _divides(lead, multiple)
            for k, lead in enumerate(leads)
        )

    while pending or pairs:
        budget.check()
        if not pending:
            _, multiple, i, j = heapq.heappop(pairs)
            if not follows_from_others(multiple, i, j):
                term = basis[i].context().term(exp_vec=multiple)
                pending.append(term // basis[i] * basis[i] - term // basis[j] * basis[j])
            treated.add(frozenset((i, j)))
        elif member := normal_form(pending.pop(), basis, budget):
            if stop and stop(member):
                return [*basis, *pending, member], False
            lead = _leading(member)
            for k, other in enumerate(leads):
                multiple = tuple(map(max, lead, other))
                heapq.heappush(pairs, (sum(multiple), multiple, k, len(leads)))
            basis.append(member / member.leading_coefficient())
            leads.append(lead)
    least = [f for f, lead in zip(basis, leads, strict=True) if sum(_divides(other, lead) for other in leads) == 1]
    return [normal_form(f, [g for g in least if g is not f], budget) for f in least], True


def _solvable_for(polynomial: Polynomial) -> int | None:
    """The last variable that occurs only in a term of its own, of degree 1."""
    linear = (k for k, degree in reversed(list(enumerate(polynomial.degrees()))) if degree == 1)
    return next((k for k in linear if polynomial.derivative(k).is_constant()), None)


@dataclass(frozen=True, eq=False)
class Ideal:
    """Equations: some variables are ``solved`` as polynomials in the others, which satisfy a Groebner ``basis``.

    >>> x, y, z = fmpq_mpoly_ctx.get(("x", "y", "z"), "degrevlex").gens()
    >>> [part.generators for part in outermost(Ideal(Budget()).components([x * y - z * y, x * x - z * z]))]
    [[-x + z], [y, x + z]]
    """

    budget: Budget
    solved: dict[int, Polynomial] = field(default_factory=dict)
    basis: tuple[Polynomial, ...] = ()
    nonzero: tuple[Polynomial, ...] = ()
    """Irreducible polynomials in the unsolved variables. ``components`` may leave out the points where one vanishes."""

    @cached_property
    def generators(self) -> list[Polynomial]:
        return [*(value.context().gen(k) - value for k, value in sorted(self.solved.items())), *self.basis]

    def essential_generators(self, budget: Budget) -> list[Polynomial]:
        """``generators`` without those that, in the time given, are seen to follow from simpler ones."""
        kept: list[Polynomial] = []
        unseen = sorted(self.basis, key=complexity)
        with budget.share(1):
            while unseen:
                basis = groebner([*kept, unseen[0]], budget)[0]
                rest = [polynomial for polynomial in unseen[1:] if normal_form(polynomial, basis, budget)]
                kept, unseen = [*kept, unseen[0]], rest
        return [*self.generators[: len(self.solved)], *kept, *unseen]

    @property
    def is_known_prime(self) -> bool:
        """Whether the zeros are seen to be irreducible, as a graph over a whole space or over one hypersurface."""
        return len(self.basis) <= 1

    def reduce(self, polynomial: Polynomial) -> Polynomial:
        """The normal form: zero exactly for members."""
        if self.solved and (present := variables(polynomial) & self.solved.keys()):
            for k in present:
                self.budget.afford(polynomial, self.solved[k])
            gens = polynomial.context().gens()
            polynomial = polynomial.compose(*(self.solved.get(k, x) for k, x in enumerate(gens)))
        return normal_form(polynomial, self.basis, self.budget)

    def implies(self, other: "Ideal") -> bool:
        """Whether the other's equations follow from these, so that its zeros hold these zeros."""
        return not any(map(self.reduce, other.generators))

    def without(self, polynomials: Sequence[Polynomial]) -> "Ideal":
        """The ideal with more ``nonzero`` polynomials, which must be irreducible and hold no solved variable."""
        return replace(self, nonzero=(*self.nonzero, *polynomials))

    def components(self, equations: Sequence[Polynomial]) -> list["Ideal"]:
        """Ideals with irreducible generators, whose zeros together are the common ones of this and ``equations``.

        The branch for one factor of an equation takes the earlier factors to be non-zero, so no point is met twice.
        """
        return list(replace(self, basis=())._split([*self.basis, *equations]))

    def _split(self, equations: list[Polynomial], is_basis: bool = False) -> Iterator["Ideal"]:
        self.budget.check()
        equations = sorted(filter(None, map(self.reduce, equations)), key=complexity)
        for index, equation in enumerate(equations):
            others = equations[:index] + equations[index + 1 :]
            factors = [factor for factor in distinct_factors([equation]) if factor not in self.nonzero]
            if not factors or factors[0].total_degree() < equation.total_degree():
                for k, factor in enumerate(factors):
                    yield from self.without(factors[:k])._split([*others, factor])
                return
            if (variable := _solvable_for(equation)) is not None:
                yield from graph._split(others) if (graph := self._solving(equation, variable)) else ()
                return
        if not is_basis:
            yield from self._split(*groebner(equations, self.budget, _simplifies))
        elif all(map((ideal := replace(self, basis=tuple(equations))).reduce, self.nonzero)):
            yield ideal

    def _solving(self, equation: Polynomial, variable: int) -> "Ideal | None":
        """With one more variable solved; ``None`` if that makes one of ``nonzero`` zero."""
        value = equation.context().gen(variable) - equation / equation.derivative(variable)
        step = Ideal(self.budget, {variable: value})
        solved = {k: step.reduce(earlier) for k, earlier in self.solved.items()} | step.solved
        changed = [step.reduce(f) for f in self.nonzero if variable in variables(f)]
        kept = [f for f in self.nonzero if variable not in variables(f)]
        return Ideal(self.budget, solved, (), (*kept, *distinct_factors(changed))) if all(changed) else None

    def saturation(self, polynomial: Polynomial) -> list[Polynomial]:
        """Equations that leave out the components on which ``polynomial``, a normal form, vanishes.

        Bayer's method: name the polynomial by the last variable, which then divides a member of a homogeneous basis
        whenever it divides its leading term.
        """
        ring, degree = polynomial.context(), int(polynomial.total_degree())
        larger = fmpq_mpoly_ctx.get(("s", ring.nvars() + 2), "degrevlex")

        def homogeneous(f: Polynomial) -> Polynomial:
            return larger.from_dict({(*powers, f.total_degree() - sum(powers), 0): c for powers, c in f.terms()})

        naming = larger.gens()[-1] ** degree - homogeneous(polynomial)
        equations = []
        for member in groebner([*map(homogeneous, self.basis), naming], self.budget)[0]:
            lowest = min(powers[-1] for powers in member.monoms())
            lowered = {(*powers[:-1], (powers[-1] - lowest) // degree): c for powers, c in member.terms()}
            equations.append(larger.from_dict(lowered).compose(*ring.gens(), ring.constant(1), polynomial, ctx=ring))
        return [equation for equation in map(self.reduce, equations) if equation]


def _simplifies(polynomial: Polynomial) -> bool:
    """Whether an equation is false, factors, or can be solved for a variable."""
    factors = distinct_factors([polynomial])
    return not factors or factors[0].total_degree() < polynomial.total_degree() or _solvable_for(polynomial) is not None


def outermost(ideals: Sequence[Ideal]) -> list[Ideal]:
    """The ideals whose zeros are not seen to lie among another's."""
    kept: list[Ideal] = []
    for ideal in sorted(ideals, key=lambda ideal: len(ideal.generators)):
        if not any(map(ideal.implies, kept)):
            kept = [*(other for other in kept if not other.implies(ideal)), ideal]
    return kept
