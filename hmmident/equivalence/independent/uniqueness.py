"""Lemmas 12 and 13: when an HMM is the only one of its size for its process."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hmmident import io
from hmmident.algebra import linear
from hmmident.algebra.floating import CLEAR_GAP
from hmmident.equivalence.spaces import spaces
from hmmident.equivalence.systems.measured import Measured
from hmmident.equivalence.systems.residues import images
from hmmident.errors import ModelError
from hmmident.models import HMM
from hmmident.models.system import System
from hmmident.results import Block, Result, decided, listing, result


@result
class Uniqueness(Result):
    """``verdict`` is true where uniqueness is proved, and else ``None``. In floats, a condition must clearly hold."""

    verdict: bool | None
    minimal: bool
    invertible: bool
    distinct_emissions: bool
    independent_emissions: bool
    """Lemma 12's hypothesis: the first symbol alone tells all laws of the state apart, so the kernel is zero."""

    def __bool__(self) -> bool:
        return decided(self.verdict, "whether the model is unique up to relabelling")

    def report(self) -> Iterable[Block]:
        needs = {
            "no redundant state": self.minimal,
            "an invertible transition matrix": self.invertible,
            "distinct emission rows": self.distinct_emissions,
        }
        if self.verdict:
            yield f"The model is the only HMM of its size for its process, up to relabelling: it has {listing(needs)}."
        else:
            yield f"Uniqueness is not proved: that needs {listing(need for need, met in needs.items() if not met)}."


def _exact_conditions(image: System) -> tuple[bool, bool, bool]:
    assert image.emission is not None
    invertible, independent = (
        linear.rank(image.field, part) == image.size for part in (image.matrices, image.emission)
    )
    return invertible, len(np.unique(image.emission.residues, axis=0)) == image.size, independent


def _floating_conditions(measured: Measured) -> tuple[bool, bool, bool]:
    def has_independent_rows(values: Any, errors: Any) -> bool:
        singular = np.linalg.svd(values, compute_uv=False)
        return len(singular) == len(values) and bool(singular[-1] > CLEAR_GAP * np.linalg.norm(errors, 2))

    emission: Any = measured.system.emission
    errors: Any = measured.errors.emission
    alike = (
        (np.abs(emission - row) <= CLEAR_GAP * (errors + error)).all(axis=1)
        for row, error in zip(emission, errors, strict=True)
    )
    distinct = all(same.sum() == 1 for same in alike)
    return (
        has_independent_rows(measured.system.matrices, measured.errors.matrices),
        distinct,
        has_independent_rows(emission, errors),
    )


def uniqueness(model: Any, *, rng: Any = None) -> Uniqueness:
    """Test whether every HMM of the same size and process is a relabelling of this one (Lemma 13, corrected).

    That holds for a minimal HMM with an invertible transition matrix and distinct emission rows. The lemma as printed
    lacks the invertible matrix, and asks for more than is needed of the emissions.

    >>> import hmmident as hi
    >>> uniqueness(hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[0.8, 0.2], [0.1, 0.9]])).verdict
    True
    """
    model, rng = io.convert(model), np.random.default_rng(rng)
    if not isinstance(model, HMM) or (model.length or 2 * model.size) < 2 * model.size:
        raise ModelError(
            "uniqueness needs an HMM whose sequences have at least twice as many symbols as it has states."
        )
    system, precision = model.system(), model.at().precision
    if system.field.exact:
        # A prime can only lose rank or merge rows, so what holds modulo either of two is proved.
        found = [_exact_conditions(image) for (image,), _ in zip(images([system], rng), range(2), strict=False)]
        invertible, distinct, independent = map(any, zip(*found, strict=True))
    else:
        invertible, distinct, independent = _floating_conditions(Measured.of(system, precision))
    minimal = spaces(system, precision, rng).order == model.size
    return Uniqueness((minimal and invertible and distinct) or None, minimal, invertible, distinct, independent)
