"""The base point of a family, and whether it is singular."""

from typing import Any

import numpy as np

from hmmident.algebra import linear
from hmmident.algebra.chains import is_irreducible
from hmmident.algebra.expressions import FRACTIONS
from hmmident.algebra.floating import Reals
from hmmident.algebra.modular import Modular
from hmmident.algebra.rational import QQ
from hmmident.errors import ModelError
from hmmident.local.subspaces.analysis import invisible_space
from hmmident.local.subspaces.rows import require_room
from hmmident.local.subspaces.space import Subspace
from hmmident.local.subspaces.tangent import NoFamilyError, checked_model, tangent_space
from hmmident.models.blocks import Block, as_rows, from_rows
from hmmident.models.hmm import Homogeneous
from hmmident.models.parameters import Parametrization


def least_invisible_dimension(invisible: Subspace) -> int:
    """The dimension of the invisible space at almost every model with these zeros and this start."""
    tangent = invisible.tangent
    first = next(tangent.points())
    if not invisible.require_dimension() or (tangent.layout.full and not tangent.layout.independent and first.minimal):
        return invisible.require_dimension()
    if tangent.layout.full and tangent.layout.independent and tangent.layout.letters > 1:
        return 0
    return tangent.measure(invisible.dimension_at, tangent.generic_points())


def _is_saturated(block: Block) -> bool:
    """Whether every non-zero entry is ``*``, but for those alone in their rows."""
    stars = np.zeros(block.numbers.size, dtype=bool)
    stars[list(block.stars)] = True
    support = as_rows(block.support)
    return not block.written and bool((as_rows(stars.reshape(block.shape)) == support)[support.sum(axis=1) > 1].all())


def _require_no_ties(model: Homogeneous) -> None:
    """Refuse parameters that cannot move every non-zero entry freely while the start stands still."""
    blocks = list(model.steps[0].blocks)
    if not any(block.parameters for block in blocks) or all(map(_is_saturated, blocks)):
        return
    entries, rng = Parametrization(model), np.random.default_rng(0)
    require_room(entries.size, len(entries.names))
    if all(entry.is_rational for entry in entries.expressions.values()):
        field: Any = Modular.random(rng)
        point = QQ.array(rng.integers(1, 1 << 48, len(entries.names))).tolist()
        rows, columns, values = entries.jacobian(point, field, FRACTIONS)
    else:
        field, given = Reals(1e-9), model.values
        try:
            rows, columns, values = entries.jacobian(
                [float(given.get(name, rng.uniform(0.2, 0.4))) for name in entries.names]
            )
        except (ArithmeticError, ValueError):
            raise NoFamilyError("The entries are not defined at typical values of the parameters.") from None
    jacobian = field.zeros((entries.size, len(entries.names)))
    jacobian[rows, columns] = values
    held = model.size if model.initial_block else 0
    moving = linear.rank(field, jacobian) - (linear.rank(field, jacobian[:held]) if held else 0)
    free = sum(int(block.support.sum()) - model.size for block in blocks)
    if moving < free:
        raise NoFamilyError(
            f"Ties or fixed numbers let the parameters move the entries in {moving:,} of the {free:,} directions that "
            "the zeros allow. That makes a curved family, not an exponential one."
        )


def _favoured(block: Block) -> np.ndarray:
    """Staying, and a symbol of the state's own: making those likely keeps a point far from singular."""
    favoured, states = np.zeros(block.shape, dtype=np.int64), np.arange(block.shape[-2] if block.shape[1:] else 0)
    if block.name == "joint":
        favoured[states % block.shape[0], states, states] = 1
    elif len(states):
        favoured[states, states % block.shape[1]] = 1
    return as_rows(favoured)


def _simple_point(model: Homogeneous, largest: int, rng: np.random.Generator) -> Homogeneous:
    """A model with the same zeros whose rows are proportional to small whole numbers."""

    def fill(block: Block) -> Block:
        if block.is_numeric:
            return block.with_numbers(block.rational)
        support = as_rows(block.support)
        weights = rng.integers(1, largest + 1, support.shape) + _favoured(block) * largest * support.shape[1] // 2
        rows = QQ.array(support * weights)
        return block.with_numbers(from_rows(rows / rows.sum(axis=1)[:, None], block.shape))

    return model.map_blocks(fill, exact=True, _values={}, _bounds={})


def _regular_point(model: Homogeneous, rng: Any) -> Subspace:
    """The simplest of a fixed series of points at which as many directions are visible as anywhere."""
    series = np.random.default_rng(0)
    for attempt in range(40):
        point = _simple_point(model, model.size + (1 << attempt // 2), series)
        tangent = tangent_space(point, rng)
        # Without zeros a regular point is minimal, which is cheaper to test than a singular point is to analyse.
        if tangent.layout.full and tangent.layout.letters > 1 and not next(tangent.points()).minimal:
            continue
        if (invisible := invisible_space(tangent)).require_dimension() == least_invisible_dimension(invisible):
            return invisible
    raise ModelError("No simple regular point was found. Give values for the parameters.")


def base_point(model: Any, rng: Any) -> Subspace:
    """The invisible space at the model; without values for its parameters, at a simple regular point."""
    model = checked_model(model)
    _require_no_ties(model)
    point = model.at()
    if not is_irreducible(point.pattern):
        raise NoFamilyError(
            "The chain is not irreducible, so it has no Perron-Frobenius normalization and no exponential family."
        )
    if not any(block.parameters for block in point.steps[0].blocks) and point.parameters:
        raise NoFamilyError("Only the start has unknowns, and a family holds the start fixed.")
    return _regular_point(point, rng) if point.parameters else invisible_space(tangent_space(point, rng))
