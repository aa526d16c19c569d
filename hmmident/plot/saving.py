"""Writing a picture to a file."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hmmident.errors import ModelError
from hmmident.files import PathLike, write_atomically
from hmmident.plot.canvas import matplotlib
from hmmident.plot.curves import envelopes, information_spectrum, rank_by_length, rate_distortion
from hmmident.plot.graph import state_graph

FORMATS = ("png", "svg", "pdf", "eps", "jpg", "jpeg")

_PANELS: dict[str, tuple[Callable[..., Any], ...]] = {
    "ranks_by_length": (state_graph, rank_by_length),
    "spectrum": (information_spectrum,),
    "limits": (rate_distortion,),
    "log_density_bounds": (envelopes,),
    "component_log_densities": (envelopes,),
}
"""The pictures of a result, by an attribute that only its kind has."""


def check_path(path: PathLike) -> str:
    """The format that ``path`` names. Call it before a long run: it refuses what ``save`` would refuse afterwards."""
    if (suffix := Path(path).suffix.lower()[1:]) not in FORMATS:
        raise ModelError(f"Cannot tell the format of {path}. Its name must end in .{', .'.join(FORMATS)}.")
    if not Path(path).parent.is_dir():
        raise ModelError(f"Cannot write {path}: its folder does not exist.")
    matplotlib("figure")
    return suffix


def save(source: Any, path: PathLike, *, dpi: float = 150) -> None:
    """Write matplotlib axes or a figure, or the pictures of a result or a model, atomically. No window is opened.

    >>> import hmmident as hi, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(hi.identifiability(hi.builders.gilbert_elliott()), f"{folder}/channel.svg")
    """
    suffix, content = check_path(path), io.BytesIO()
    figure = getattr(source, "figure", None) or _figure(source)
    figure.savefig(content, format=suffix, dpi=dpi, bbox_inches="tight")
    write_atomically(path, content.getvalue())


def _figure(source: Any) -> Any:
    panels = next((panels for key, panels in _PANELS.items() if hasattr(source, key)), (state_graph,))
    widths = [7.5 if draw is state_graph else 4.5 if len(panels) > 1 else 6.4 for draw in panels]
    figure = matplotlib("figure").Figure(
        figsize=(sum(widths), 6 if state_graph in panels else 4.2), layout="constrained"
    )
    for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False, width_ratios=widths)[0], strict=True):
        draw(source, ax=ax)
    if len(panels) > 1:
        ax.set_box_aspect(0.8)
    return figure
