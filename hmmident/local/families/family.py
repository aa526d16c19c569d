"""``exponential_family``: a parametrization through a model with no redundant parameter."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hmmident.algebra.floating import CLEAR_GAP
from hmmident.errors import ModelError, UndecidedError
from hmmident.files import PathLike, write_atomically
from hmmident.local.families.base import base_point, least_invisible_dimension
from hmmident.local.families.choice import choose_generators, local_dimension
from hmmident.local.subspaces.analysis import trivial_space
from hmmident.local.subspaces.functions import Functions, read_functions
from hmmident.local.subspaces.layout import Layout
from hmmident.local.subspaces.rows import TooLargeError, require_room
from hmmident.local.subspaces.space import Subspace
from hmmident.local.subspaces.tangent import checked_model
from hmmident.models.hmm import Homogeneous
from hmmident.models.precision import Precision
from hmmident.models.reading import from_dict
from hmmident.models.writing import to_text
from hmmident.results import Block, Result, Table, count, listing, result

if TYPE_CHECKING:
    from hmmident.geometry import BregmanSystem
    from hmmident.local.families.tilting import Tilting

_MEMBER_PRECISION = Precision(1e-14)
_GENERATORS_SHOWN = 24
_BASE_ENTRIES_SHOWN = 64


@result
class ExponentialFamily(Result):
    """The models ``base * exp(theta @ generators)``, made stochastic by their Perron-Frobenius root and vector.

    Members have the base's type, zeros and labels. An ``initial`` row stays as it is.
    """

    base: Homogeneous
    generators: Functions
    dropped: tuple[int, ...]
    """The positions of the given generators that were pruned."""
    _invisible: Subspace
    _independent: bool
    """Whether the generators are known to be independent modulo the invisible directions."""

    @property
    def dimension(self) -> int:
        """The number of parameters."""
        return len(self.generators)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"theta[{k}]" for k in range(self.dimension))

    @property
    def observable_dimension(self) -> int:
        """How many generators are indicators of a symbol, whose means can be counted in the data: the paper's l'."""
        return len(self.generators.symbols)

    @cached_property
    def redundant(self) -> tuple[int, ...]:
        """The positions of the generators that add nothing visible at the base to those before them."""
        if self._independent or not self.dimension:
            return ()
        kept = (trivial_space(self._invisible.tangent) + self._invisible).independent(self.generators)
        return tuple(np.delete(np.arange(self.dimension), kept).tolist())

    def pruned(self) -> "ExponentialFamily":
        """The family without its redundant generators."""
        kept = self.generators.select(np.delete(np.arange(self.dimension), list(self.redundant)))
        return replace(self, generators=kept, dropped=self.redundant, _independent=True)

    @property
    def local_dimension(self) -> int:
        """The number of visible directions at the base."""
        return local_dimension(self._invisible)

    @cached_property
    def generic_dimension(self) -> int:
        """The number of visible directions at almost every model with the same zeros and start."""
        return self.local_dimension + self._invisible.require_dimension() - least_invisible_dimension(self._invisible)

    @property
    def singular(self) -> bool:
        """Whether models near the base need more parameters than it does."""
        return self.generic_dimension > self.local_dimension

    @cached_property
    def _tilting(self) -> "Tilting":
        from hmmident.local.families.tilting import Tilting

        return Tilting(self._invisible.tangent.floating.own, self.generators)

    @property
    def system(self) -> "BregmanSystem":
        """The family as a Bregman system, for projections and the Legendre transform."""
        return self._tilting.system

    def entries(self, theta: Any) -> dict[str, np.ndarray]:
        """The member's ``transition`` and ``emission``, or its ``joint``, as floats."""
        return self._tilting.entries(theta)

    def model(self, theta: Any) -> Homogeneous:
        """The member at ``theta``: the base itself at zero, and a floating-point model elsewhere."""
        if not self.system.parameters(theta).any():
            return self.base
        entries, template = self.entries(theta), self._invisible.tangent.floating.model.floating(_MEMBER_PRECISION)
        if not self._tilting.layout.gather(*entries.values()).all():
            raise ModelError("At this theta some probabilities are below the range of floats. Use a smaller one.")
        return template.map_blocks(lambda b: b.with_numbers(entries[b.name]) if b.name in entries else b, notes=())

    def potential(self, theta: Any) -> float:
        """The logarithm of the Perron-Frobenius root."""
        return self.system.potential(theta)

    def expectation(self, theta: Any) -> np.ndarray:
        """The expectation parameters: the stationary means of the generators, and the potential's gradient."""
        return self.system.gradient(theta)

    def natural(self, expectation: Any) -> np.ndarray:
        """The ``theta`` that has these expectation parameters."""
        return self.system.natural(expectation)

    def divergence(self, first: Any, second: Any) -> float:
        """Equation (25): the divergence rate of the chains of states and symbols.

        It bounds that of the symbols alone, which ``divergence_rate`` gives, and can be positive for equivalent models.
        """
        return self.system.divergence(first, second)

    def pull_back(self, theta: Any, gradient: Mapping[str, Any]) -> np.ndarray:
        """The gradient in ``theta`` of a function whose gradient in ``entries(theta)`` is given, block by block."""
        return self._tilting.pull_back(theta, dict(gradient))

    def jacobian(self, theta: Any) -> dict[str, np.ndarray]:
        """The derivatives of ``entries(theta)``, with the parameter as the last axis."""
        require_room(self.dimension, len(self._tilting.layout.support))
        return self._tilting.jacobian(theta)

    def theta(self, member: Any) -> np.ndarray:
        """The parameters of a member. Any other model raises ``ModelError``, even one equivalent to a member."""
        member, own = checked_model(member).require_values("Finding theta").floating(), self._tilting.layout
        layout = Layout(member)
        if layout.shapes != own.shapes or (layout.support != own.support).any():
            raise ModelError("The model is no member of the family: its type, size or zeros differ from the base's.")
        entries = layout.gather(*(block.numbers for block in member.steps[0].blocks))
        theta, residuals = self._tilting.solve(entries)
        rounding = np.linalg.norm(member.precision.error(entries) / entries)
        if (miss := np.abs(residuals).max()) > CLEAR_GAP * rounding + 1e-9:
            raise ModelError(
                f"The model is no member of the family: at best its entries are off by a factor {np.exp(miss):.6g}."
            )
        return theta

    def to_dict(self) -> dict[str, Any]:
        """The family in the file format: its base, and the key ``generators``."""
        return self.base.to_dict() | {"generators": self.generators.to_list()}

    def save(self, path: PathLike) -> None:
        """Write a file that ``load`` reads back as this family."""
        write_atomically(path, to_text(self.to_dict()))

    def report(self) -> Iterable[Block]:
        layout = self._invisible.tangent.layout
        yield f"An exponential family with {count(self.dimension, 'parameter')}{self._verdict()}"
        if self.dropped:
            yield f"Pruned as redundant: the given generators {listing(self.dropped)}, counted from 0."
        shown = range(min(self.dimension, _GENERATORS_SHOWN))
        if shown:
            yield "Each parameter multiplies the weight of its steps by exp(theta); the rows are then normalized."
            yield Table(("parameter", "generator"), [(f"theta[{k}]", self.generators.describe(k)) for k in shown])
        if self.dimension > len(shown):
            yield f"{self.dimension - len(shown):,} more generators are in .generators, and in the saved file."
        if self.observable_dimension:
            yield "The mean of a generator [symbol ...] is that symbol's frequency, which can be counted in the data."
        if len(layout.support) <= _BASE_ENTRIES_SHOWN:
            yield "At theta = 0 the model is:"
            written = self.base.to_dict()
            yield Table((), [(block.name, _compact(written[block.name])) for block in self.base.blocks])
        yield from self._warnings()
        start = "The start is stationary" if self.base.stationary else "The start is held fixed"
        yield f"{start}. Arithmetic: {self._invisible.tangent.arithmetic}."

    def _verdict(self) -> str:
        layout = self._invisible.tangent.layout
        try:
            redundant, missing = self.redundant, self.local_dimension - self.dimension + len(self.redundant)
        except (UndecidedError, TooLargeError) as error:
            return f". It could not be tested for redundancy. {error}"
        if redundant:
            return f", of which {listing(f'theta[{k}]' for k in redundant)} can be dropped at the base."
        if missing:
            return f", none redundant. It leaves out {count(missing, 'visible direction')}."
        return f", none redundant. The model's entries have {count(layout.size - layout.rows, 'degree')} of freedom."

    def _warnings(self) -> Iterable[str]:
        try:
            if self.singular:
                yield (
                    f"Warning: the base is a singular point with {count(self.local_dimension, 'visible direction')}, "
                    f"but nearby models need {count(self.generic_dimension, 'parameter')}. To reach them, start from a "
                    'regular point: write "*" for the non-zero entries.'
                )
        except (UndecidedError, TooLargeError):
            yield "It is not known whether the base is a singular point."


def _compact(entries: Any) -> str:
    if isinstance(entries, list):
        return f"[{', '.join(map(_compact, entries))}]"
    return f"{entries:.6g}" if isinstance(entries, float) else str(entries)


def exponential_family(model: Any, generators: Any = None, *, prune: bool = True, rng: Any = None) -> ExponentialFamily:
    """A family through an irreducible model that has one parameter for each direction that observations can see.

    Zeros stay zero, an ``HMM`` stays an ``HMM`` (equation 100), and an ``initial`` row is held fixed. With ``*``
    entries, or names without values, the base is a simple regular point. Ties and reducible chains raise
    ``NoFamilyError``; floats that leave the dimension unclear raise ``UndecidedError``.

    Your own ``generators`` are arrays like ``joint``, pairs like ``(transition, emission)``, or mappings such as
    ``{"emission[:,0]": 1}``. Those that add nothing visible are dropped, unless ``prune`` is false.

    >>> import hmmident as hi
    >>> family = hi.exponential_family(hi.HMM([["*", "*"], ["*", "*"]], [[1, 0], ["*", "*"]]))
    >>> family.dimension, family.generators.describe(0)
    (3, '[symbol 0]')
    >>> family.theta(family.model([0.5, -1, 2])).round(9).tolist()
    [0.5, -1.0, 2.0]
    """
    invisible = base_point(model, rng)
    base = invisible.tangent.model
    if generators is None:
        return ExponentialFamily(base, choose_generators(invisible), (), invisible, True)
    given = read_functions(invisible.tangent.layout, base.field, generators, "generators")
    family = ExponentialFamily(base, given, (), invisible, False)
    return family.pruned() if prune else family


def family_from_dict(spec: Mapping[str, Any]) -> ExponentialFamily:
    """The family that the content of a file with the key ``generators`` describes. Nothing is pruned.

    >>> coin = {"transition": [[1]], "emission": [[0.5, 0.5]], "generators": [{"emission[:,0]": 1}]}
    >>> family_from_dict(coin).dimension
    1
    """
    keys = [key for key in spec if str(key).strip().lower() == "generators"]
    if len(keys) != 1 or spec[keys[0]] is None:
        raise ModelError("A family needs the key generators, once, with a list of functions.")
    base = from_dict({key: value for key, value in spec.items() if key != keys[0]})
    return exponential_family(base, spec[keys[0]], prune=False)
