"""Whether two models are the same process (Hayashi, Theorem 3.1 and Corollary 1)."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from hmmident.algebra.budget import TimeLimitError
from hmmident.algebra.fields import Field
from hmmident.algebra.floating import RR
from hmmident.algebra.rational import QQ
from hmmident.equivalence.comparing.evidence import Evidence, arithmetic_of, limited
from hmmident.equivalence.comparing.result import Comparison
from hmmident.equivalence.comparing.witness import witness
from hmmident.equivalence.systems.linearize import common_field, linearize
from hmmident.equivalence.systems.measured import COMPUTED, precision_from
from hmmident.equivalence.systems.trials import is_faithful, trials
from hmmident.errors import ModelError
from hmmident.io import convert
from hmmident.models.chain import Chain
from hmmident.models.model import Model
from hmmident.models.precision import DOUBLE, Precision

_TRIAL_POINTS = 3
_FORMULA_SECONDS = 1.0
"""A word's probability that takes longer to expand is too long to read: it is given at some values instead."""


def compare(a: Any, b: Any, *, tolerance: float | None = None, time_limit: float = 10.0, rng: Any = None) -> Comparison:
    """Decide whether two models give every sequence the same probability. They may differ in size and alphabet.

    Exact models get an exact verdict, and models with parameters one for all values. Floating-point models are
    equivalent if they are so within the precision of their entries; ``tolerance`` replaces that precision with how far
    two entries may lie apart. ``time_limit`` bounds each symbolic extra, in seconds.

    >>> import hmmident as hi
    >>> coin = hi.HMM([[1]], [[0.5, 0.5]])
    >>> compare(coin, hi.HMM([[0.5, 0.5], [0.5, 0.5]], [[0.9, 0.1], [0.1, 0.9]])).equivalent
    True
    >>> compare(coin, hi.HMM([[0.9, 0.1], [0.1, 0.9]], [[0.9, 0.1], [0.1, 0.9]]))
    Not equivalent.
    The sequence [0, 0] separates them:
      first model   1/4
      second model  189/500
    Arithmetic: exact; the chance that a shorter word exists is below ...
    """
    models = convert(a), convert(b)
    if len(models[0].cohorts) != len(models[1].cohorts):
        sizes = " and ".join(str(len(model.cohorts)) for model in models)
        raise ModelError(f"The models have {sizes} cohorts; cohorts are compared one by one, in order.")
    field, precision, rng = common_field(models), precision_from(tolerance), np.random.default_rng(rng)
    if field in (QQ, RR):
        return _compare(models, field if precision is None else RR, precision, time_limit, rng)
    found = _compare(models, field, None, time_limit, rng)
    certain = precision is None and is_faithful(models)
    if found.equivalent or (certain and found.word is not None):
        return found
    return _at_trial_points(found, certain, tolerance, rng)


def _compare(
    models: tuple[Model, Model], field: Field, precision: Precision | None, time_limit: float, rng: np.random.Generator
) -> Comparison:
    found, lengths = [], []
    for chains in zip(models[0].cohorts, models[1].cohorts, strict=True):
        lengths.append(min(filter(None, (chain.length for chain in chains)), default=None))
        found.append(_evidence(chains, lengths[-1], field, precision, time_limit, rng))
        if found[-1].finding.equivalent is False:
            break
    findings = [evidence.finding for evidence in found]
    equivalent = findings[-1].equivalent and (all(finding.equivalent for finding in findings) or None)
    errors = [(precision or model.at().precision).coarser(COMPUTED) for model in models]
    names = ("first", "second")
    answer = Comparison(
        equivalent,
        arithmetic_of(field),
        length=None if None in lengths else max(filter(None, lengths)),
        tolerance=None if field.exact else sum(map(max, errors)),
        failure_probability=sum(finding.failure_probability or 0 for finding in findings) if field.exact else None,
        notes=tuple(f"In the {name} model, {note}" for name, m in zip(names, models, strict=True) for note in m.notes),
        _models=models,
        _evidence=tuple(found if equivalent else found[-1:]),
        _time_limit=time_limit,
    )
    linear, finding = found[-1].linear, findings[-1]
    needs_numbers = linear.symbols is None or linear.speed is not None
    if finding.letters is None or (needs_numbers and answer.arithmetic == "symbolic"):
        return answer
    letters = finding.letters if lengths[-1] is None else finding.letters[: lengths[-1] - finding.delay]
    word, delay = witness(linear, letters, finding.delay)
    try:
        with ExitStack() as stack:
            for chain in linear.chains:
                stack.enter_context(limited(chain.field, _FORMULA_SECONDS, "Expanding a probability"))
            one, other = (chain.probability(word, delay) for chain in linear.chains)
    except TimeLimitError:
        return answer
    cohort = None if models[0].cohorts[0] is models[0] else len(found) - 1
    return replace(answer, word=word, delay=delay, probabilities=(one, other), cohort=cohort)


def _floating(chain: Chain, other: Chain) -> Chain:
    """Decimals whose rows happen to sum to 1 may come from the same program as the other model's rounded ones."""
    if not (point := chain.at()).exact:
        return point
    rounded = point.as_rounded()
    return point.floating(Precision(*map(min, rounded.precision, other.at().precision)) if rounded else DOUBLE)


def _evidence(
    chains: tuple[Chain, ...],
    length: int | None,
    field: Field,
    precision: Precision | None,
    time_limit: float,
    rng: np.random.Generator,
) -> Evidence:
    """Unroll a finite design only if the verdict on sequences of any length does not settle it."""
    if not field.exact:
        chains = _floating(*chains), _floating(*chains[::-1])
    for horizon in (length,) if any(chain.time_varying for chain in chains) else (None, length):
        linear = linearize(chains, field, horizon=horizon, precision=precision, zeros=True, rng=rng)
        evidence = Evidence(linear, rng, time_limit)
        finding = evidence.finding
        if not length or finding.equivalent or (finding.letters and finding.delay + len(finding.letters) <= length):
            break
    return evidence


def _at_trial_points(
    symbolic: Comparison, certain: bool, tolerance: float | None, rng: np.random.Generator
) -> Comparison:
    """Settle a symbolic "no" with numbers: find values that show it, or find that it was an artefact."""
    agreed: list[Comparison] = []
    for values, points in trials(symbolic._models, _TRIAL_POINTS, rng):
        found = compare(*points, tolerance=tolerance, rng=rng)
        if found.equivalent is False:
            return replace(found, arithmetic="symbolic", values=values, _models=symbolic._models)
        agreed.append(replace(found, values=values))
    if not certain and len(agreed) >= _TRIAL_POINTS and all(each.equivalent for each in agreed):
        note = f"The models have parameters. They were compared at {len(agreed)} random values, and agree at each."
        return replace(agreed[0], notes=(*agreed[0].notes, note))
    if certain:
        return symbolic
    note = "The models have parameters, and no random values settled the question. Give values."
    return replace(symbolic, equivalent=None, word=None, probabilities=None, notes=(*symbolic.notes, note))
