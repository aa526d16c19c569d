"""The common structures, as models whose entries are named parameters.

Each builder takes ``values`` and ``bounds`` as the model constructors do. States and symbols are a count or a list of
labels. Capture occasions, visits and seasons count from 1, as in their literature; everything else counts from 0.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import Any

from hmmident.errors import ModelError, quoted, suggestion
from hmmident.models import HMM, Cohorts, TimeVaryingHMM
from hmmident.models.entries import is_listed
from hmmident.models.laws import whole_number

__all__ = [
    "aggregated_markov",
    "cormack_jolly_seber",
    "free",
    "gilbert_elliott",
    "latent_class",
    "left_to_right",
    "multistate",
    "occupancy",
]

MAX_ENTRIES = 2_000_000
"""Entries that a builder writes."""

_LAWS = {"normal": ("mean", "sd"), "poisson": ("rate",), "exponential": ("rate",)}

Labelled = int | Sequence[Any]


def free(states: Labelled, symbols: Labelled, initial: Any = "stationary", **options: Any) -> HMM:
    """The HMM in which every probability is unknown. ``initial="free"`` makes the start unknown too.

    ``symbols`` may instead name each state's emission law: "normal", "poisson" or "exponential".

    >>> free(3, 2)
    <HMM: 3 states, 2 symbols, 9 parameters, stationary, exact>
    >>> free(2, "poisson").parameters
    ('transition[0,0]', 'transition[1,0]', 'rate0', 'rate1')
    """
    size, labels = _counted("states", states)
    emission, alphabet = _emission(size, symbols)
    transition = [["*"] * size] * size
    return HMM(transition, emission, _start(initial, size), states=labels, symbols=alphabet, **options)


def left_to_right(states: Labelled, symbols: Labelled, *, jump: int = 1, **options: Any) -> HMM:
    """A chain that starts in its first state and stays, or moves up to ``jump`` states on. ``symbols`` as in ``free``.

    >>> left_to_right(3, 2).transition[1].tolist()
    [0, transition[1,1], 1 - transition[1,1]]
    """
    size, labels = _counted("states", states)
    emission, alphabet = _emission(size, symbols)
    jump = whole_number("jump", jump, 1, MAX_ENTRIES)
    transition = [["*" if i <= j <= i + jump else 0 for j in range(size)] for i in range(size)]
    initial = _start(options.pop("initial", _unit(size, 0)), size)
    return HMM(transition, emission, initial, states=labels, symbols=alphabet, **options)


def aggregated_markov(
    classes: Sequence[Any],
    edges: Iterable[Sequence[int]] | None = None,
    *,
    directed: bool = False,
    continuous_time: bool = True,
    initial: Any = "stationary",
    **options: Any,
) -> HMM:
    """A chain of which only each state's class is seen, such as an ion channel that is closed or open.

    ``edges`` are the pairs of states that are joined, both ways unless ``directed``; by default all are. The rate from
    i to j is ``kij``; in discrete time the probability is ``pij``. From 11 states on, ``_`` separates i and j.

    >>> aggregated_markov("CCO", [(0, 1), (1, 2)]).parameters
    ('k01', 'k10', 'k12', 'k21')
    """
    if not (isinstance(classes, str) or is_listed(classes)) or not len(classes):
        raise ModelError('classes must give the class of each state, as in "CCO" or ["closed", "closed", "open"].')
    size = len(classes)
    _check_size(size * size)
    arcs = set(permutations(range(size), 2)) if edges is None else _arcs(edges, size, directed)
    letter, gap = "k" if continuous_time else "p", "_" if size > 10 else ""
    moves = [[f"{letter}{i}{gap}{j}" if (i, j) in arcs else 0 for j in range(size)] for i in range(size)]
    for i, row in enumerate(moves):
        row[i] = "*"
    if continuous_time:
        options["rates"] = moves
    return HMM.from_function(None if continuous_time else moves, list(classes), _start(initial, size), **options)


def gilbert_elliott(*, gilbert: bool = False, initial: Any = "stationary", **options: Any) -> HMM:
    """A burst-error channel: it turns bad with probability ``p`` and good with ``r``.

    A bit is correct with probability ``k`` in the good state and ``h`` in the bad one. ``gilbert`` fixes ``k`` at 1.

    >>> gilbert_elliott(gilbert=True).parameters
    ('p', 'r', 'h')
    """
    emission = [[1, 0] if gilbert else ["k", "1-k"], ["h", "1-h"]]
    options = {"states": ["good", "bad"], "symbols": ["ok", "error"]} | options
    return HMM([["1-p", "p"], ["r", "1-r"]], emission, _start(initial, 2), **options)


def cormack_jolly_seber(occasions: int, *, survival: str = "time", capture: str = "time", **options: Any) -> Cohorts:
    """Capture-recapture, with a cohort released on each occasion but the last. Symbol 1 is "seen".

    An animal survives from occasion t to the next with probability ``phi<t>``, and is caught on occasion t with
    ``p<t>``. With "constant" in place of "time" the parameter is ``phi``, or ``p``.

    >>> cormack_jolly_seber(3).parameters
    ('phi1', 'phi2', 'p2', 'p3')
    """
    occasions = whole_number("occasions", occasions, 2, MAX_ENTRIES)
    _check_size(4 * occasions**2)
    timed = _effects("survival", survival, "time"), _effects("capture", capture, "time")
    phi, p = (
        [f"{stem}{t if effects else ''}" for t in range(occasions + 1)]
        for stem, effects in zip(("phi", "p"), timed, strict=True)
    )
    moves = {t: [[phi[t], f"1-{phi[t]}"], [0, 1]] for t in range(1, occasions)}
    sightings = {t: [[f"1-{p[t]}", p[t]], [1, 0]] for t in range(2, occasions + 1)}
    return Cohorts(_releases(moves, sightings, ["alive", "dead"]), **options)


def multistate(
    sites: int,
    occasions: int,
    *,
    survival: str = "site*time",
    movement: str = "time",
    capture: str = "site*time",
    **options: Any,
) -> Cohorts:
    """The Arnason-Schwarz model, with a cohort for each site and occasion of release. Symbol 0 is "not seen".

    Sites are A, B, C... and symbols 1, 2, 3... An animal at A on occasion t survives with probability ``phiA<t>``,
    then moves to B with ``psiAB<t>``, and is caught there with ``pB<t+1>``. ``survival`` and ``capture`` depend on
    "site*time", "site" or "time", or are "constant"; ``movement`` depends on "time" or is "constant".

    >>> multistate(2, 3, survival="constant", movement="constant", capture="site").parameters
    ('phi', 'psiAB', 'psiBA', 'pA', 'pB')
    """
    places = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: whole_number("sites", sites, 1, 26)]
    occasions = whole_number("occasions", occasions, 2, MAX_ENTRIES)
    _check_size((len(places) + 1) ** 3 * occasions**2)
    effects = {
        "phi": _effects("survival", survival, "site", "time"),
        "psi": _effects("movement", movement, "time") | {"site"},
        "p": _effects("capture", capture, "site", "time"),
    }

    def name(stem: str, site: str, time: int) -> str:
        return f"{stem}{site if 'site' in effects[stem] else ''}{time if 'time' in effects[stem] else ''}"

    def leaving(a: str, t: int) -> list[str]:
        phi, away = name("phi", a, t), {b: name("psi", a + b, t) for b in places if b != a}
        stay = f"({'-'.join(['1', *away.values()])})"
        return [*(f"{phi}*{away.get(b, stay)}" for b in places), f"1-{phi}"]

    def sighting(a: str, t: int) -> list[Any]:
        return [f"1-{name('p', a, t)}", *(name("p", a, t) if b == a else 0 for b in places)]

    size = len(places) + 1
    moves = {t: [*(leaving(a, t) for a in places), _unit(size, size - 1)] for t in range(1, occasions)}
    sightings = {t: [*(sighting(a, t) for a in places), _unit(size, 0)] for t in range(2, occasions + 1)}
    return Cohorts(_releases(moves, sightings, [*places, "dead"]), **options)


def occupancy(
    visits: int, seasons: int = 1, *, detection: str = "constant", dynamics: str = "constant", **options: Any
) -> TimeVaryingHMM:
    """A site that is occupied with probability ``psi``, and then found to be so with ``p`` on each visit (symbol 1).

    Between ``seasons`` it is colonized with probability ``gamma`` and abandoned with ``epsilon``; ``dynamics="season"``
    numbers these by the season that ends. ``detection`` depends on "visit", "season" or "season*visit", or is constant.

    >>> occupancy(2, seasons=2, detection="season").parameters
    ('psi', 'p1', 'epsilon', 'gamma', 'p2')
    """
    visits, seasons = whole_number("visits", visits, 1, 10_000), whole_number("seasons", seasons, 1, 10_000)
    _check_size(8 * visits * seasons)
    effects, seasonal = _effects("detection", detection, "season", "visit"), _effects("dynamics", dynamics, "season")
    steps: list[dict[str, Any]] = []
    for season in range(1, seasons + 1):
        for visit in range(1, visits + 1):
            p = "p" + "_".join(str(k) for key, k in (("season", season), ("visit", visit)) if key in effects)
            steps.append({"emission": [[f"1-{p}", p], [1, 0]]})
        if season < seasons:
            epsilon, gamma = (f"{stem}{season if seasonal else ''}" for stem in ("epsilon", "gamma"))
            steps[-1]["transition"] = [[f"1-{epsilon}", epsilon], [gamma, f"1-{gamma}"]]
    options.setdefault("states", ["occupied", "empty"])
    return TimeVaryingHMM(steps, ["psi", "1-psi"], **options)


def latent_class(classes: Labelled, items: int, levels: int | Sequence[int] = 2, **options: Any) -> TimeVaryingHMM:
    """Items that are answered independently within each hidden class. ``levels`` is one count, or one for each item.

    Class c has weight ``w<c>`` and gives item i the answer y > 0 with probability ``p<c>_<i>_<y>``, or ``p<c>_<i>``
    if the item is binary.

    >>> latent_class(2, 2).parameters
    ('w0', 'p0_0', 'p1_0', 'p0_1', 'p1_1')
    """
    size, labels = _counted("classes", classes)
    items = whole_number("items", items, 1, 10_000)
    given: Any = levels if is_listed(levels) else [levels] * items
    counts = [whole_number("levels", number, 2, MAX_ENTRIES) for number in given]
    if len(counts) != items:
        raise ModelError(f"levels must be one count, or one for each of the {items} items; it has {len(counts)}.")
    _check_size(size * sum(counts))

    def answers(stem: str, number: int) -> list[str]:
        return ["*", *([stem] if number == 2 else (f"{stem}_{y}" for y in range(1, number)))]

    steps = [{"emission": [answers(f"p{c}_{i}", number) for c in range(size)]} for i, number in enumerate(counts)]
    return TimeVaryingHMM(steps, [*(f"w{c}" for c in range(size - 1)), "*"], states=labels, **options)


def _releases(moves: Mapping[int, Any], sightings: Mapping[int, Any], states: list[str]) -> list[TimeVaryingHMM]:
    """A cohort for each occasion of release and each living state. Its first symbol is the release itself."""
    size = len(states)
    # Checking entries is the cost of building, so the cohorts share the steps of one chain that is checked once.
    later = [{"emission": rows, "transition": moves.get(t)} for t, rows in sightings.items()]
    steps = TimeVaryingHMM(later, _unit(size, 0)).steps
    return [
        TimeVaryingHMM(
            [{"emission": [_unit(size, site + 1)] * size, "transition": moves[first]}], _unit(size, site), states=states
        ).followed_by(steps[first - 1 :])
        for first in moves
        for site in range(size - 1)
    ]


def _unit(size: int, place: int) -> list[int]:
    return [int(k == place) for k in range(size)]


def _start(initial: Any, size: int) -> Any:
    return ["*"] * size if isinstance(initial, str) and initial == "free" else initial


def _counted(what: str, given: Any) -> tuple[int, Any]:
    """The number of items, and their labels if they have any."""
    if is_listed(given) or (isinstance(given, str) and not given.isdecimal()):
        return whole_number(f"The number of {what}", len(given), 1, MAX_ENTRIES), list(given)
    return whole_number(what, given, 1, MAX_ENTRIES), None


def _emission(size: int, symbols: Any) -> tuple[list[Any], Any]:
    """A free emission for each state, and the symbols' labels."""
    if isinstance(symbols, str) and not symbols.isdecimal():
        if (family := symbols.lower().replace("gaussian", "normal")) not in _LAWS:
            raise ModelError(
                f"symbols must be a count, a list of labels or one of {', '.join(_LAWS)}, not {quoted(symbols)}."
                + suggestion(family, _LAWS)
            )
        _check_size(size * size)
        return [{"family": family} | {key: f"{key}{i}" for key in _LAWS[family]} for i in range(size)], None
    letters, labels = _counted("symbols", symbols)
    _check_size(size * (size + letters))
    return [["*"] * letters] * size, labels


def _arcs(edges: Any, size: int, directed: bool) -> set[tuple[int, ...]]:
    arcs = set()
    for edge in edges if isinstance(edges, Iterable) else [edges]:
        if not is_listed(edge) or len(edge) != 2 or edge[0] == edge[1]:
            raise ModelError(f"Each edge must be a pair of different states, such as (0, 1), not {quoted(edge)}.")
        arc = tuple(whole_number("A state in edges", end, 0, size - 1) for end in edge)
        arcs |= {arc} if directed else {arc, arc[::-1]}
    return arcs


def _effects(what: str, given: Any, *known: str) -> set[str]:
    """The factors named in ``"site*time"``; none for ``"constant"``."""
    effects = {part.strip().lower() for part in str(given).split("*")} - {"constant"}
    if not effects <= set(known):
        choices = ", ".join(f'"{choice}"' for choice in dict.fromkeys(["constant", *known, "*".join(known)]))
        raise ModelError(f"{what} must be one of {choices}, not {quoted(given)}.")
    return effects


def _check_size(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise ModelError(f"This model would have about {entries:,} entries; the builders' limit is {MAX_ENTRIES:,}.")
