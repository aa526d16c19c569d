"""The state graph."""

from typing import Any

import numpy as np

from hmmident.io import convert
from hmmident.models import Model
from hmmident.models.chain import Chain, Step
from hmmident.models.laws import whole_number
from hmmident.plot.canvas import BLUE, DARK, GREY, PALE, PLAIN, RED, axes, matplotlib, shortened, whole_ticks
from hmmident.plot.marks import Mark, Marker, at_most, named
from hmmident.results import count, listing

MAX_STATES_DRAWN = 16
MAX_MOVES_LABELLED = 30

_LOOP = np.array([1, 3, 3, 1]) * np.exp(1j * np.array([0.45, 0.62, -0.62, -0.45]))
_FONT = 8


def state_graph(source: Any, *, cohort: int | None = None, step: int | None = None, ax: Any = None) -> Any:
    """A model's states, moves and emissions. Given its ``identifiability``, unidentifiable entries are marked.

    Of cohorts and time-varying steps one is drawn: by default the first with the most marks. A model of more than 16
    states is drawn as its matrix of moves.

    >>> import hmmident as hi
    >>> state_graph(hi.identifiability(hi.HMM([["*"] * 3] * 3, [[1, 0], [1, 0], [0, 1]]))).get_title()
    'Rank 4 of 6 parameters'
    """
    found: Any = source if hasattr(source, "unidentifiable") else None
    model = convert(source)
    marker = Marker(model, found)
    cohort, step = _chosen(model, marker, cohort, step)
    chain, ax = model.cohorts[cohort], axes(ax, (7, 6))
    (_draw_graph if chain.size <= MAX_STATES_DRAWN else _draw_matrix)(ax, chain, chain.steps[step], marker)
    where = [f"cohort {cohort}"] * (len(model.cohorts) > 1) + [f"step {step}"] * chain.time_varying
    ax.set_title(", ".join([_headline(chain, found), *where]))
    if marker.names:
        # Names of parameters may stand in a step or a cohort that is not drawn.
        label = "unidentifiable" + f": {shortened(listing(found.unidentifiable, 6), 70)}" * bool(where)
        key = matplotlib("lines").Line2D([], [], color=RED, linestyle="--", label=label)
        ax.legend(handles=[key], loc="upper center", bbox_to_anchor=(0.5, -0.1 * ax.axison), frameon=False)
    return ax


def _headline(chain: Chain, found: Any) -> str:
    if not hasattr(found, "ranks_by_length"):
        return count(chain.size, "state")
    parameters = count(len(found.parameters), "parameter")
    if found.unidentifiable is None:
        return f"Undecided which of {parameters} are identifiable"
    return f"Identifiable: {parameters}" if found.identifiable else f"Rank {found.rank} of {parameters}"


def _chosen(model: Model, marker: Marker, cohort: int | None, step: int | None) -> tuple[int, int]:
    chains = model.cohorts
    cohorts = range(len(chains)) if cohort is None else [whole_number("cohort", cohort, 0, len(chains) - 1)]
    if step is not None:
        step = whole_number("step", step, 0, max(len(chains[k].steps) for k in cohorts) - 1)
    pairs = [(k, time) for k in cohorts for time in range(len(chains[k].steps)) if step in (None, time)]
    return max(pairs, key=lambda pair: len(pairs) > 1 and marker.count(chains[pair[0]].steps[pair[1]].blocks))


def _draw_graph(ax: Any, chain: Chain, step: Step, marker: Marker) -> None:
    """States on the unit circle, as complex numbers, clockwise from the left."""
    places = -np.exp(-2j * np.pi * np.arange(chain.size) / chain.size)
    radius = min(0.24, 1.7 / chain.size)
    moves, beside = marker.on_moves(chain, step), marker.beside_states(chain, step)
    crowded, taken = len(moves) > MAX_MOVES_LABELLED, list(places)
    for (source, target), marks in moves.items():
        marked = any(mark.unidentifiable for mark in marks)
        if source == target:
            _draw_path(ax, places[source] * (1 + radius * _LOOP), marked)
            beside[source][:0] = [named("stays", mark) for mark in marks]
            continue
        curve = _curve(places[source], places[target], radius, (target, source) in moves)
        _draw_path(ax, curve, marked, crowded)
        if not crowded:
            taken.append(_free_place(curve, taken))
            _write(ax, taken[-1], at_most(marks, 3), 0j)
    for place, label, lines in zip(places, chain.state_labels, beside, strict=True):
        ax.add_patch(matplotlib("patches").Circle(_xy(place), radius, facecolor=PALE, edgecolor=DARK, zorder=3))
        text = shortened(label, 10)
        size = min(11, max(5, 310 * radius / max(len(text), 1)))
        ax.text(*_xy(place), text, ha="center", va="center", fontsize=size, color=DARK, zorder=4, **PLAIN)
        _write(ax, place * (1.06 + 2.1 * radius), at_most(lines, 8 if chain.size <= 6 else 4), place)
    height = 1.65 + 2.2 * radius if chain.size > 2 else 0.9
    ax.set(xlim=(-2.5, 2.5 if chain.size > 1 else 0.5), ylim=(-height, height), aspect="equal")
    ax.set_axis_off()


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _draw_path(ax: Any, points: np.ndarray, marked: bool, faint: bool = False) -> None:
    """An arrow along a Bezier curve. The head is drawn on its own, so that it is never dashed."""
    path, arrow = matplotlib("path").Path, matplotlib("patches").FancyArrowPatch
    curve = path(list(map(_xy, points)), [path.MOVETO] + [len(points)] * (len(points) - 1))
    style = {"color": RED if marked else GREY, "mutation_scale": 10 if faint else 16}
    width = 0.6 if faint else 1.2
    ax.add_patch(arrow(path=curve, arrowstyle="-", linestyle="--" if marked else "-", linewidth=width, **style))
    ax.add_patch(arrow(path=curve, arrowstyle="-|>", linewidth=0, **style))


def _curve(source: complex, target: complex, radius: float, two_way: bool) -> np.ndarray:
    """The Bezier points of a move. Two opposite ones each bend to their left; a single one bends to the centre."""
    middle, chord = (source + target) / 2, target - source
    control = middle + 1j * chord * min(0.17, 0.3 / abs(chord)) if two_way else 0.8 * middle
    start, end = (point + radius * (control - point) / abs(control - point) for point in (source, target))
    return np.array([start, control, end])


def _free_place(curve: np.ndarray, taken: list[complex]) -> complex:
    """The point of a curve nearest its middle that is clear of the states and of earlier labels."""
    t = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.12])
    points = (1 - t) ** 2 * curve[0] + 2 * t * (1 - t) * curve[1] + t**2 * curve[2]
    apart = points[:, None] - taken
    return points[np.hypot(apart.real / 0.4, apart.imag / 0.18).min(axis=1).clip(max=1).argmax()]


def _write(ax: Any, place: complex, marks: list[Mark], outward: complex) -> None:
    """Lines of text: centred on ``place``, or beside it in the direction ``outward``."""
    align = "center" if abs(outward.real) < 0.3 else "left" if outward.real > 0 else "right"
    top = (len(marks) - 1) / 2 * (1 + outward.imag)
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}
    for line, (text, marked) in enumerate(marks):
        ax.annotate(
            text,
            _xy(place),
            (0, (top - line) * 1.3 * _FONT),
            textcoords="offset points",
            ha=align,
            va="center",
            fontsize=_FONT,
            color=RED if marked else DARK,
            fontweight="bold" if marked else "normal",
            bbox=box,
            zorder=5,
            **PLAIN,
        )


def _draw_matrix(ax: Any, chain: Chain, step: Step, marker: Marker) -> None:
    """The possible moves, and in a last column whether each state's start or emissions have a mark."""
    cells = np.zeros((chain.size, chain.size + 2), dtype=np.int8)
    if block := step.joint or step.transition:
        cells[:, :-2] = (block.support * (1 + marker.marked(block))).reshape(-1, chain.size, chain.size).max(axis=0)
    else:
        cells[:, :-2] = np.eye(chain.size)
    cells[:, -1] = [1 + any(mark.unidentifiable for mark in lines) for lines in marker.beside_states(chain, step)]
    colours = matplotlib("colors").ListedColormap(["white", BLUE, RED])
    ax.imshow(cells, cmap=colours, vmin=0, vmax=2, interpolation_stage="rgba")
    ax.set(xlabel="to state; last column: start and emissions", ylabel="from state")
    whole_ticks(ax.xaxis, ax.yaxis)
