"""One hidden chain with what it emits: the part that ``HMM``, ``IndexedHMM`` and ``TimeVaryingHMM`` share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmmident.algebra.chains import closed_classes, is_irreducible, stationary_law
from hmmident.algebra.fields import Array, Field
from hmmident.errors import ModelError, quoted
from hmmident.models.blocks import Block
from hmmident.models.entries import is_listed, read
from hmmident.models.keys import Labels, checked_labels
from hmmident.models.laws import Law, read_laws, whole_number
from hmmident.models.model import Model, public
from hmmident.models.system import System
from hmmident.results import count, listing

MAX_STATES = 5000
MAX_LENGTH = 10**9


class Step(NamedTuple):
    """What happens at one time: the state emits, and then the chain moves."""

    emission: Block | None = None
    laws: tuple[Law, ...] = ()
    transition: Block | None = None
    """Of kind "probabilities" or "rates". Without it, or ``joint``, the state stays."""
    joint: Block | None = None

    @property
    def blocks(self) -> Iterator[Block]:
        yield from (block for block in (self.transition, self.joint, self.emission) if block is not None)
        for law in self.laws:
            yield from law.blocks

    def map(self, change: Callable[[Any], Block]) -> "Step":
        own = (self.transition, self.joint, self.emission)
        transition, joint, emission = (None if block is None else change(block) for block in own)
        return Step(emission, tuple(law.map(change) for law in self.laws), transition, joint)

    @property
    def letters(self) -> int | None:
        """The size of the alphabet, or ``None`` with emission laws."""
        return self.joint.shape[0] if self.joint else self.emission.shape[1] if self.emission else None

    def moves(self, field: Field, size: int) -> Array:
        """The transition matrix, or the generator, of a step without parameters or over rational functions."""
        if self.joint:
            return self.joint.array(field).sum(axis=0)
        return self.transition.array(field) if self.transition else field.eye(size)


def read_step(prefix: str, emission: Any, moves: Any, *, rates: bool, convention: str, exact: Any) -> Step:
    """A ``Step`` whose blocks are still ``Written``."""
    options = {"transpose": is_transposed(convention), "exact": exact is True}
    name = f"{prefix}{'rates' if rates else 'transition'}"
    moving: Any = None if moves is None else read(name, "rates" if rates else "probabilities", moves, 2, **options)
    if isinstance(emission, list | tuple) and any(isinstance(row, Mapping | Law) for row in emission):
        return Step(None, read_laws(f"{prefix}emission", emission, exact is True), moving)
    emitting: Any = read(f"{prefix}emission", "probabilities", emission, 2, **options)
    return Step(emitting, (), moving)


def is_transposed(convention: Any) -> bool:
    if not isinstance(convention, str) or convention.lower().removesuffix("s") not in ("row", "column"):
        raise ModelError(f'convention must be "row" or "column", not {quoted(convention)}.')
    return convention.lower().startswith("column")


class Chain(Model):
    """A model that is one chain."""

    _FIELDS: ClassVar = (*Model._FIELDS, "initial_block", "steps", "length", "states", "symbols")

    initial_block: Block | None
    """``None`` when the chain starts in its stationary law."""
    steps: tuple[Step, ...]
    """One step that repeats, or with ``time_varying`` one for each observation."""
    length: int | None
    """How many symbols of each sequence are seen; ``None`` for any number."""
    states: Labels | None
    symbols: Labels | None
    time_varying: ClassVar[bool] = False

    def _build(self, steps: Sequence[Step], initial: Any, length: Any, labels: tuple[Any, Any], **rest: Any) -> None:
        stationary = isinstance(initial, str) and initial.strip().lower() == "stationary"
        if not (stationary or initial is None or is_listed(initial)):
            raise ModelError(f'initial must be a row of probabilities or "stationary", not {quoted(initial)}.')
        start = (
            read("initial", "probabilities", initial, 1, exact=rest["exact"] is True) if is_listed(initial) else None
        )
        self.__dict__.update(initial_block=start, steps=tuple(steps))
        size, letters = self._checked_size(), max(step.letters or 0 for step in steps)
        if labels[1] is not None and not letters:
            raise ModelError("symbols label the columns of an emission matrix; emission laws have none.")
        self.__dict__.update(
            length=None if length is None else whole_number("length", length, 1, MAX_LENGTH),
            states=checked_labels("states", labels[0], size),
            symbols=checked_labels("symbols", labels[1], letters),
        )
        self._validate(**rest)
        if initial is None and not is_irreducible(self.pattern):
            raise ModelError(
                "The chain is not irreducible, so it needs its initial law: a stationary start would hide the states "
                'that it leaves for good. Give initial as a row, or as "stationary" if that is meant.'
            )

    def _checked_size(self) -> int:
        first = self.steps[0].transition or self.steps[0].joint or self.initial_block or self.steps[0].emission
        size = len(self.steps[0].laws) if first is None else first.shape[-2 if len(first.shape) > 1 else 0]
        if size > MAX_STATES:
            raise ModelError(f"The model has {size:,} states; the limit is {MAX_STATES:,}.")
        if self.initial_block and self.initial_block.shape != (size,):
            raise ModelError(f"initial has {self.initial_block.shape[0]} entries for {count(size, 'state')}.")
        for step in self.steps:
            for block in filter(None, (step.transition, step.joint)):
                if block.shape[-2:] != (size, size):
                    rows, columns = block.shape[-2:]
                    raise ModelError(f"{block.name} must be square, {size} by {size}, but is {rows} by {columns}.")
            if step.laws and len(step.laws) != size:
                raise ModelError(f"emission has {count(len(step.laws), 'law')} for {count(size, 'state')}.")
            if step.emission and step.emission.shape[0] != size:
                rows, columns = step.emission.shape
                hint = " Its columns match: transpose it." if columns == size else ""
                raise ModelError(f"{step.emission.name} has {count(rows, 'row')} for {count(size, 'state')}.{hint}")
        return size

    def check_start(self) -> None:
        """Refuse a stationary start that is not unique."""
        if self.stationary and not self.pattern.all() and len(classes := closed_classes(self.pattern)) > 1:
            names = (f"{{{listing((self.state_labels[k] for k in states), 5)}}}" for states in classes)
            raise ModelError(
                f"The stationary law is not unique: the chain has the closed classes {listing(names, 4)}. "
                "Give initial as a row of probabilities."
            )

    @property
    def cohorts(self) -> tuple["Chain", ...]:
        return (self,)

    def _own_blocks(self) -> Iterator[Block]:
        yield from filter(None, [self.initial_block])
        for step in self.steps:
            yield from step.blocks

    def map_blocks(self, change: Callable[[Any], Block], **fields: Any) -> Self:
        initial = self.initial_block and change(self.initial_block)
        return self._replaced(initial_block=initial, steps=tuple(step.map(change) for step in self.steps), **fields)

    @cached_property
    def size(self) -> int:
        """The number of states."""
        return self._checked_size()

    @property
    def state_labels(self) -> Labels:
        return self.states or tuple(range(self.size))

    @property
    def symbol_labels(self) -> Labels:
        """The symbols' labels, or their positions; empty with emission laws."""
        return self.symbols or tuple(range(max(step.letters or 0 for step in self.steps)))

    @property
    def stationary(self) -> bool:
        return self.initial_block is None

    @property
    def continuous_time(self) -> bool:
        return self.steps[0].transition is not None and self.steps[0].transition.kind == "rates"

    @cached_property
    def has_laws(self) -> bool:
        return any(step.laws for step in self.steps)

    @cached_property
    def pattern(self) -> np.ndarray:
        """Which states can lead to which at the first step."""
        if joint := self.steps[0].joint:
            return np.asarray(joint.support.any(axis=0))
        return self.steps[0].transition.support if self.steps[0].transition else np.eye(self.size, dtype=bool)

    def step(self, time: int) -> Step:
        return self.steps[time if self.time_varying else 0]

    def start(self, field: Field) -> Array:
        """The initial law over ``field``."""
        point = self.at()
        if point.initial_block:
            return point.initial_block.array(field)
        return stationary_law(point.steps[0].moves(field, self.size), field)

    @cached_property
    def initial(self) -> np.ndarray:
        return public(self.field, self.start(self.field))

    def system(self, field: Field | None = None) -> System:
        """The linear system of a homogeneous chain in discrete time with a listed alphabet, at its values."""
        if self.time_varying or self.continuous_time or self.has_laws:
            kind = "time-varying steps" if self.time_varying else "rates" if self.continuous_time else "emission laws"
            raise ModelError(f"A model with {kind} has no fixed matrix for each symbol.")
        field, point = field or self.field, self.at()
        step = point.steps[0]
        blocks = (point.initial_block, step.joint or step.transition, step.emission)
        initial, matrices, emission = (None if block is None else block.array(field) for block in blocks)
        return System(field, initial, matrices, emission, field.ones(self.size))

    def probability(self, word: Any, delay: int = 0, *, times: Sequence[float] | None = None) -> Any:
        """The probability of ``word`` after ``delay`` unobserved steps: a ``Fraction``, a float or an expression.

        Letters are labels or positions, and ``None`` is a missing one. With emission laws they are observations, and
        the result is a density in the real ones. A model with rates is observed at ``times``, by default 0, 1, 2...

        >>> import hmmident as hi
        >>> hi.HMM([[0.9, 0.1], [0.5, 0.5]], [[1, 0], [0.5, 0.5]], symbols="HT").probability("TT")
        Fraction(1, 48)
        """
        from hmmident.models.words import probability

        return probability(self, word, delay, times)

    def log_probability(self, word: Any, delay: int = 0, *, times: Sequence[float] | None = None) -> float:
        """The logarithm of ``probability`` as a float, which does not underflow on long words."""
        from hmmident.models.words import log_probability

        return log_probability(self, word, delay, times)

    def sample(
        self,
        length: int | None = None,
        *,
        sequences: int | None = None,
        times: Sequence[float] | None = None,
        rng: Any = None,
        with_states: bool = False,
    ) -> Any:
        """Draw a sequence, or an array of ``sequences`` of them; ``with_states`` returns the hidden states too.

        >>> import hmmident as hi
        >>> hi.HMM([[0, 1], [1, 0]], [[1, 0], [0, 1]], [1, 0], symbols="ab").sample(3, rng=0).tolist()
        ['a', 'b', 'a']
        """
        from hmmident.models.sampling import sample

        observed, hidden = sample(self.require_values("Sampling"), length, sequences, times, np.random.default_rng(rng))
        return (observed, hidden) if with_states else observed

    def __repr__(self) -> str:
        facts = [
            count(self.size, "state"),
            "emission laws" if self.has_laws else count(len(self.symbol_labels), "symbol"),
            "continuous time" if self.continuous_time else "",
            f"length {self.length}" if self.length else "",
            count(len(self.parameters), "parameter") if self.parameters else "",
            "stationary" if self.stationary else "",
            "exact" if self.exact else f"floating to {max(self.precision):.1g}",
        ]
        return f"<{type(self).__name__}: {', '.join(filter(None, facts))}>"
