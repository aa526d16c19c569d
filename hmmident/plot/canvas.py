"""Axes, colours and text for all pictures."""

from importlib import import_module
from typing import Any

from hmmident.errors import ModelError
from hmmident.results import printable

# Colours of Okabe and Ito, which readers with any kind of colour vision can tell apart.
BLUE, RED, GREEN = "#0072B2", "#D55E00", "#009E73"
DARK, GREY, PALE = "#222222", "#888888", "#E8F1F8"

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For any text that holds a user's labels."""


def matplotlib(module: str) -> Any:
    """A module of matplotlib, which is an optional dependency."""
    try:
        return import_module(f"matplotlib.{module}")
    except ImportError:
        raise ModelError("Pictures need matplotlib, of the extra [plot]: pip install matplotlib") from None


def axes(ax: Any, size: tuple[float, float] = (6.4, 4.2)) -> Any:
    """``ax``, or the axes of a new pyplot figure."""
    return matplotlib("pyplot").subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def finish(ax: Any, title: str, x: str, y: str) -> Any:
    ax.set(title=title, xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    if len(ax.get_legend_handles_labels()[0]) > 1:
        ax.legend(frameon=False, fontsize="small")
    return ax


def whole_ticks(*axis: Any) -> None:
    for one in axis:
        one.set_major_locator(matplotlib("ticker").MaxNLocator(integer=True))


def shortened(label: object, limit: int) -> str:
    text = printable(str(label)[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "\N{HORIZONTAL ELLIPSIS}"
