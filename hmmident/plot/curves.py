"""Pictures of results that are curves."""

from typing import Any

import numpy as np

import hmmident as hi
from hmmident.errors import ModelError
from hmmident.plot.canvas import BLUE, DARK, GREEN, GREY, RED, axes, finish, whole_ticks
from hmmident.results import count

_POINTS = 1500
_MOST_COMPONENTS_DRAWN = 50


def rank_by_length(source: Any, *, longest: int | None = None, ax: Any = None) -> Any:
    """How many combinations of the parameters sequences of each length determine, for a model or its identifiability.

    >>> model = hi.HMM([["*"] * 2] * 2, [["*"] * 2] * 2)
    >>> rank_by_length(model).lines[0].get_ydata().tolist()
    [1.0, 2.0, 4.0, 4.0]
    """
    found = source if hasattr(source, "ranks_by_length") else hi.identifiability(source)
    ranks = np.array(found.ranks_by_length(longest), dtype=float)
    lengths, size, ax = np.arange(1, len(ranks) + 1), len(found.parameters), axes(ax)
    ax.plot(lengths, ranks, "o-", color=BLUE, clip_on=False, label="rank")
    ax.axhline(size, color=GREY, linestyle="--", label=count(size, "parameter"))
    if found.deficiency:
        ax.axhspan(found.rank, size, color=RED, alpha=0.12, linewidth=0, label=f"{found.deficiency:,} never visible")
    if (undecided := np.isnan(ranks)).any():
        ax.plot(lengths[undecided], np.zeros(undecided.sum()), "x", color=RED, clip_on=False, label="undecided")
    ax.set(xlim=(0.5, max(len(ranks), 2) + 0.5), ylim=(0, 1.08 * max(size, 1)))
    whole_ticks(ax.xaxis, ax.yaxis)
    return finish(ax, "Rank against sequence length", "observations in a sequence", "combinations determined")


def information_spectrum(source: Any, *, ax: Any = None) -> Any:
    """The eigenvalues of the Fisher information, for a model or its ``information``. Invisible directions are marked.

    >>> information_spectrum(hi.HMM([[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]])).get_yscale()
    'log'
    """
    found = source if hasattr(source, "spectrum") else hi.information(source)
    spectrum, ax = np.asarray(found.spectrum, dtype=float), axes(ax)
    order = np.arange(1, len(spectrum) + 1)
    visible = (spectrum > 0) & (order <= (len(order) if found.rank is None else found.rank))
    ax.semilogy(order[visible], spectrum[visible], "o-", color=BLUE, label="visible")
    # A logarithmic axis has no place for zero: those eigenvalues sit on the lower edge.
    if not visible.all():
        edge = {"transform": ax.get_xaxis_transform(), "clip_on": False, "markersize": 8, "zorder": 3}
        ax.plot(order[~visible], np.zeros((~visible).sum()), "v", color=RED, label="zero: invisible", **edge)
    ax.set_xlim(0.5, max(len(order), 2) + 0.5)
    ax.margins(y=0.15)
    whole_ticks(ax.xaxis)
    return finish(ax, "Spectrum of the Fisher information", "direction in the parameters", "eigenvalue")


def rate_distortion(curve: Any, *, bits: bool = False, ax: Any = None) -> Any:
    """A result of ``rate_distortion_curve`` or ``quantum_rate_distortion_curve``, with its certified bounds.

    >>> curve = hi.em.rate_distortion_curve([0.5, 0.5], [[0, 1], [1, 0]], [0, 0.25, 0.5])
    >>> rate_distortion(curve, bits=True).lines[0].get_ydata().round(3).tolist()
    [1.0, 0.189, 0.0]
    """
    if not hasattr(curve, "limits") or np.size(curve.limits) != len(curve.rates):
        raise ModelError("The picture needs a result of rate_distortion_curve, with one limit for each point.")
    order, unit, ax = np.argsort(np.ravel(curve.limits)), np.log(2) if bits else 1, axes(ax)
    limits = np.ravel(curve.limits)[order]
    rates, lower, upper = (values[order] / unit for values in (curve.rates, curve.lower, curve.upper))
    ax.plot(limits, rates, ".-" if len(limits) <= 60 else "-", color=BLUE, clip_on=False, label="rate")
    if (upper - lower).max() > 1e-4 * upper.max():
        ax.fill_between(limits, lower, upper, color=BLUE, alpha=0.2, linewidth=0, label="certified bounds")
    ax.set_ylim(bottom=0)
    return finish(
        ax, "Rate against distortion", "limit on the mean distortion", f"rate in {'bits' if bits else 'nats'}"
    )


def envelopes(source: Any, *, span: tuple[float, float] | None = None, ax: Any = None) -> Any:
    """A mixture's log-density, with its weighted components and their envelopes, for a ``Mixture`` or its ``envelope``.

    >>> envelopes(hi.mixtures.Mixture.normal([0.6, 0.4], means=[0, 3], sds=1)).get_ylabel()
    'log-density'
    """
    found = source if hasattr(source, "edges") else hi.mixtures.envelope(source)
    mixture, (x, edges), ax = found.mixture, _abscissae(found, span), axes(ax)
    parts, density = mixture.component_log_densities(x)[:, mixture.weights > 0], mixture.log_density(x)
    ax.fill_between(x, *found.log_density_bounds(x), color=BLUE, alpha=0.15, linewidth=0, label="adaptive bounds")
    if parts.shape[1] <= _MOST_COMPONENTS_DRAWN:
        ax.plot(x, parts, color=GREY, linewidth=0.6)[0].set_label("weighted components")
        ax.vlines(edges, 0, 1, transform=ax.get_xaxis_transform(), color=GREY, linewidth=0.5, linestyle=":")
    ax.plot(x, parts.max(axis=1), color=BLUE, label="upper envelope")
    ax.plot(x, parts.min(axis=1), color=GREEN, label="lower envelope")
    ax.plot(x, density, color=DARK, linestyle="--", linewidth=1, label="mixture")
    least, most = density.min(), density.max()
    ax.set(xlim=(x[0], x[-1]), ylim=(max(least - 4, most - 40), most + 1))
    return finish(ax, f"Envelopes of {count(parts.shape[1], 'component')}", "x", "log-density")


def _abscissae(found: Any, span: tuple[float, float] | None) -> tuple[np.ndarray, np.ndarray]:
    """Points to draw at, dense wherever a component has mass, and the ends of slabs among them."""
    draws = found.mixture.sample(_POINTS, rng=0)
    low, high = np.quantile(draws, [0, 1]) if span is None else span
    if not -np.inf < low < high < np.inf:
        raise ModelError("span must be two finite numbers, the lower one first.")
    x = np.unique(np.concatenate([np.linspace(low, high, _POINTS), draws, found.edges]).clip(low, high))
    if not len(x := x[np.isfinite(found.mixture.log_density(x))]):
        raise ModelError("The mixture has no mass within span.")
    return x, found.edges[(low < found.edges) & (found.edges < high)]
