"""The divergence between the laws of one observation, which for Gaussian states are mixtures."""

from collections.abc import Iterator
from typing import Any

from hmmident import mixtures
from hmmident.algebra.chains import stationary_law
from hmmident.algebra.floating import RR
from hmmident.errors import ModelError
from hmmident.io import convert
from hmmident.models import HMM
from hmmident.models.laws import Law


def marginal_divergence(first: Any, second: Any, **options: Any) -> mixtures.Bounds:
    """Guaranteed bounds on the divergence between two models' stationary laws of one observation.

    States emit normal laws, or exponential ones, or mixtures of them. The options are those of
    ``mixtures.kl_divergence``. This ignores the dynamics, so it is no bound on ``divergence_rate``.

    >>> import hmmident as hi
    >>> def gaussian(*means):
    ...     return hi.HMM([[0.9, 0.1], [0.1, 0.9]], [{"family": "normal", "mean": m, "sd": 1} for m in means])
    >>> 0.5 in marginal_divergence(gaussian(0, 0), gaussian(1, 1))
    True
    """
    return mixtures.kl_divergence(stationary_mixture(first), stationary_mixture(second), **options)


def stationary_mixture(model: Any) -> mixtures.Mixture:
    """The law of one observation once the chain has settled."""
    chain = convert(model).require_values("The stationary law of an observation")
    if not isinstance(chain, HMM) or not chain.has_laws:
        raise ModelError("The law of one observation is a mixture only for an HMM whose states emit laws.")
    try:
        law = stationary_law(chain.steps[0].moves(RR, chain.size))
    except ZeroDivisionError:
        raise ModelError("The chain has several closed classes, so its stationary law is not unique.") from None
    parts = [part for weight, own in zip(law, chain.steps[0].laws, strict=True) for part in _components(weight, own)]
    families = {own.family for _, own in parts}
    if families not in ({"normal"}, {"exponential"}):
        raise ModelError(f"Bounds need normal laws, or exponential ones; this model has {', '.join(sorted(families))}.")
    columns = zip(*((weight, *map(own.floats, own.parameters)) for weight, own in parts), strict=True)
    return mixtures.Mixture(families.pop(), *([float(x) for x in column] for column in columns))


def _components(weight: float, law: Law) -> Iterator[tuple[float, Law]]:
    if law.family == "mixture":
        for share, part in zip(law.floats("weights"), law.parts, strict=True):
            yield from _components(weight * share, part)
    elif law.family == "independent" and len(law.parts) == 1:
        yield from _components(weight, law.parts[0])
    elif weight > 0:
        yield weight, law
