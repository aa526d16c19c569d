"""``subspaces``: the indistinguishable subspaces at a model, true and as printed."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from hmmident.errors import ModelError, UndecidedError, quoted
from hmmident.local.subspaces import equations
from hmmident.local.subspaces.certificates import Certificate, certify, read_change
from hmmident.local.subspaces.functions import Functions, read_functions
from hmmident.local.subspaces.space import Quotient, Solved, Subspace, combined, read_direction, spanned
from hmmident.local.subspaces.tangent import Point, Tangent, tangent_space
from hmmident.results import Block, Result, Table, count, result


@result
class Conditions(Result):
    """(B1)-(B4) of Theorem 4.1, or (C1)-(C4) of Theorem 4.2, for one direction. ``None`` is undecided."""

    corrected: dict[str, bool | None]
    """These are equivalent."""
    printed: dict[str, bool | None]
    lengths: dict[str, int | None]
    """The word length of the third condition, corrected and printed."""

    def __getitem__(self, name: str) -> bool | None:
        return self.corrected[name]

    def report(self) -> Iterable[Block]:
        words = {True: "holds", False: "fails", None: "undecided"}
        rows = [(f"({name})", words[holds], words[self.printed[name]]) for name, holds in self.corrected.items()]
        yield Table(("condition", "corrected", "as printed"), rows)


@result
class Subspaces(Result):
    """The subspaces of sections 4 and 7. For an ``HMM`` they are those of independent type."""

    G: Subspace
    """All functions on the non-zero entries; for an HMM the paper's G_0."""
    G1: Subspace
    """The directions that keep the rows' sums."""
    N: Subspace
    """The functions ``f(j) - f(i) + c``, which do not change the model."""
    N2: Subspace
    """Changes of the states' basis, ``A M[y] - M[y] A`` with ``A 1 = 0``."""
    N2P: Subspace
    """Those of them that keep the start: ``p A = 0``."""
    N3: Subspace
    """N + N2."""
    NP: Subspace
    """The directions with ``R B[y] O = 0``."""
    indistinguishable: Subspace
    """The directions of G1 that move no word's probability to first order."""
    printed_NP: Subspace
    """The paper's N_P, which asks for ``(R + K) B[y] O = 0``."""
    printed_indistinguishable: Subspace
    """The paper's sum of its N_P and of N2, or of N2P from a fixed start."""
    stationary: bool
    arithmetic: str

    _derived = ("dimension", "differs_from_printed")

    @property
    def visible(self) -> Quotient:
        """G1 modulo the indistinguishable directions: equation (27)."""
        return Quotient(self.G1, self.indistinguishable, known_inside=True)

    @property
    def dimension(self) -> int | None:
        """The local dimension of the set of processes."""
        return self.visible.dimension

    @property
    def differs_from_printed(self) -> bool | None:
        """Whether the paper's N_P, or its sum with N2, misses invisible directions."""
        pairs = (self.NP, self.printed_NP), (self.indistinguishable, self.printed_indistinguishable)
        dimensions = [(true.shown_dimension(), printed.shown_dimension()) for true, printed in pairs]
        known = [true != printed for true, printed in dimensions if isinstance(true, int) and isinstance(printed, int)]
        return any(known) or (False if len(known) == len(pairs) else None)

    def span(self, functions: Any, representation: str = "e") -> Subspace:
        """The subspace that some functions span."""
        tangent = self.G.tangent
        given = read_functions(
            tangent.layout, tangent.own.field, functions, "functions", on_support=representation == "m"
        )
        if given.field.exact != tangent.own.field.exact and tangent.model.exact:
            raise ModelError("The model is exact and these functions are rounded. Give fractions, or model.floating().")
        build = partial(spanned, given, representation)
        return Subspace("span", tangent.field_for(given.field), build, rounded=not given.field.exact)

    def representative(self, function: Any) -> Any:
        """Lemma 8: the member of G1 that differs from ``function`` by one of N, in the e-representation."""
        point, direction = read_change(self.G, read_direction(self.G.tangent, function, "e"), "e")
        return point.layout.public(point.field, direction / point.entries)

    def convert(self, function: Any, to: str) -> Any:
        """A function in the other representation: ``to="m"`` multiplies by the entries (equation 19), "e" divides."""
        if to not in ("e", "m"):
            raise ModelError(f'to must be "e" or "m", not {quoted(to)}.')
        given = read_direction(self.G.tangent, function, "e" if to == "m" else "m")
        point = self.G.tangent.field_for(given.field).own
        values = given.dense(point.field)[0]
        return point.layout.public(point.field, values * point.entries if to == "m" else values / point.entries)

    def explain(self, function: Any, representation: str = "e") -> Certificate:
        """Split an invisible direction into its parts A and C, or find a shortest word whose probability it moves."""
        return certify(self.indistinguishable, read_direction(self.G.tangent, function, representation), representation)

    def conditions(self, function: Any, representation: str = "e", *, length: int | None = None) -> Conditions:
        """Evaluate (C1)-(C4) at a stationary model, or (B1)-(B4). ``length`` is the fourth condition's word length."""
        given = read_direction(self.G.tangent, function, representation)
        point, direction = read_change(self.G, given, representation)
        member = Functions.from_rows(point.layout, point.field, direction[None])
        evidence, found = certify(self.indistinguishable, given, representation), point.spaces

        def evaluate(space: Subspace, past: int | None) -> tuple[dict[str, bool | None], int | None]:
            least = None if past is None or found.kernel_length is None else found.kernel_length + past + 1
            values = [space.holds(member), evidence.invisible]
            for size in (least, least and max(least, length or 0)):
                # Words of one length give the probabilities of all shorter ones.
                moved = evidence.word
                values.append(evidence.invisible if moved is None else None if size is None else len(moved) > size)
            return {f"{'C' if self.stationary else 'B'}{k}": value for k, value in enumerate(values, 1)}, least

        corrected, long = evaluate(self.indistinguishable, found.span_length)
        printed, short = evaluate(self.printed_indistinguishable, found.reachable_length)
        return Conditions(corrected, printed, {"corrected": long, "printed": short})

    def report(self) -> Iterable[Block]:
        hidden, total = self.indistinguishable.shown_dimension(), self.G1.require_dimension()
        start = "the stationary start" if self.stationary else "the start held fixed"
        if isinstance(hidden, int):
            yield f"Of {count(total, 'direction')} at this model, {hidden:,} cannot be seen, with {start}."
            yield f"The local dimension is {total - hidden:,}."
        else:
            yield f"The invisible directions could not be counted. {_reason(self.indistinguishable)}"
        meanings = {
            "G": "functions on the non-zero entries",
            "G1": "directions that keep the rows' sums",
            "N": "functions that leave the model as it is",
            "N2": "changes of the states' basis",
            "N2P": "those that keep the start",
            "N3": "N + N2",
            "NP": "changes that no word reaches or reveals",
            "indistinguishable": "all invisible directions",
        }
        if self.differs_from_printed:
            meanings |= {"printed_NP": "the paper's N_P", "printed_indistinguishable": "the paper's sum"}
        rows = [(name, getattr(self, name).shown_dimension(), meaning) for name, meaning in meanings.items()]
        yield Table(("subspace", "dimension", "holds"), rows)
        if self.differs_from_printed:
            yield "The subspaces as the paper prints them miss invisible directions here."
        yield f"Arithmetic: {self.arithmetic}."


def _reason(space: Subspace) -> str:
    try:
        space.require_dimension()
    except (UndecidedError, ModelError) as error:
        return str(error)
    return ""


def _counted(dimension: int, point: Point) -> int:
    return dimension


def _dimension_of_trivial(point: Point) -> int:
    return len(equations.cuts(point)) + 1


def _dimension_with_trivial(space: Subspace, point: Point) -> int | None:
    """N meets G1 in nothing when every state leads to one closed class."""
    return space.dimension_at(point) + point.layout.states if point.layout.ergodic else None


def invisible_space(tangent: Tangent) -> Subspace:
    return Solved("indistinguishable", tangent, equations.invisible)


def trivial_space(tangent: Tangent) -> Subspace:
    return Subspace("N", tangent, equations.trivial, _dimension_of_trivial)


def subspaces(model: Any, *, hold_start: bool = False, rng: Any = None) -> Subspaces:
    """The directions at a model that no observation can tell from standing still (Theorems 4.1, 4.2 and 7.1).

    Zeros are structural. An ``initial`` row is held fixed, and ``hold_start`` holds a stationary law fixed too.
    Parameters without values stay symbols: they name the point, and every non-zero entry may move. For the
    general-type spaces of an ``HMM``, pass ``model.indexed()``.

    >>> import hmmident as hi
    >>> coin = hi.subspaces(hi.IndexedHMM([[["1/4", "1/4"], ["1/4", "1/4"]]] * 2))
    >>> coin.dimension, coin.NP.dimension, coin.printed_NP.dimension
    (1, 5, 4)
    >>> coin.explain({"joint[0,:,:]": 1}).word
    (0,)
    """
    tangent = tangent_space(model, rng)
    if hold_start and not tangent.own.fixed:
        system = tangent.own.system
        tangent = Tangent(tangent.model.like(replace(system, initial=system.start), states=tangent.model.states), rng)
    layout, space = tangent.layout, partial(Subspace, tangent=tangent)

    def summed(name: str, parts: tuple[Subspace, ...], formula: Any) -> Subspace:
        return space(name, build=partial(combined, equations.total, parts), formula=formula)

    free = Solved("N2", tangent, partial(equations.similarities, fixed=False))
    held = Solved("N2P", tangent, partial(equations.similarities, fixed=True))
    unseen = Solved("NP", tangent, partial(equations.unseen, printed=False))
    printed = Solved("printed_NP", tangent, partial(equations.unseen, printed=True))
    trivial, stationary = trivial_space(tangent), not tangent.own.fixed
    sizes = layout.size - layout.rows + layout.states, layout.size - layout.rows
    return Subspaces(
        G=space("G", build=equations.all_functions, formula=partial(_counted, sizes[0])),
        G1=space("G1", build=equations.stochastic, formula=partial(_counted, sizes[1])),
        N=trivial,
        N2=free,
        N2P=held,
        N3=summed("N3", (trivial, free), partial(_dimension_with_trivial, free)),
        NP=unseen,
        indistinguishable=invisible_space(tangent),
        printed_NP=printed,
        printed_indistinguishable=summed(
            "printed_indistinguishable",
            (free if stationary else held, printed),
            equations.printed_dimension,
        ),
        stationary=stationary,
        arithmetic=tangent.arithmetic,
    )
