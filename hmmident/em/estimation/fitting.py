"""``fit``: from a model and data to estimates with their standard errors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hmmident.em.estimation.baum_welch import BaumWelch
from hmmident.em.estimation.problem import Problem
from hmmident.em.estimation.result import Fit
from hmmident.em.estimation.search import MAX_POLISHED, Candidate, Search
from hmmident.em.estimation.starts import Starts
from hmmident.em.estimation.uncertainty import Curvature, along_ridge, observed_curvature
from hmmident.errors import ModelError
from hmmident.local.batch import checked_executor
from hmmident.local.likelihood.chart import Chart
from hmmident.local.likelihood.data import Sample, read_samples
from hmmident.local.likelihood.unknowns import FamilyChart, Verdict, chart_of, generic_verdict
from hmmident.models.laws import whole_number
from hmmident.progress import progress

MAX_PARAMETERS = 300_000
MAX_TIED = 3000


def fit(
    model: Any,
    sequences: Any,
    weights: Any = None,
    cohorts: Any = None,
    times: Any = None,
    rng: Any = None,
    *,
    starts: int | None = None,
    max_iterations: int = 5000,
    known_initial: bool = False,
    standard_errors: bool = True,
    executor: Any = None,
) -> Fit:
    """The maximum-likelihood estimate of a model's unknowns, or of an exponential family's ``theta``.

    ``sequences`` is one sequence or a list of them, of labels, positions or numbers; ``None`` and NaN are missing.
    ``weights`` count how often each was seen, ``cohorts`` give the position of its cohort, and ``times`` say when a
    model with rates was observed. The unknowns of a model of numbers are its non-zero entries, without ``initial``
    if that is ``known_initial``.

    The model's own values are the first start. More are tried, on ``executor`` if given, until the best maximum has
    been found repeatedly; ``starts`` fixes their number instead. Ctrl-C returns the best point so far.

    >>> import hmmident as hi
    >>> visits = hi.HMM([[1, 0], [0, 1]], [["1-p", "p"], [1, 0]], ["psi", "1-psi"], length=2)
    >>> found = fit(visits, [[0, 0], [0, 1], [1, 0], [1, 1]], weights=[55, 15, 15, 15], rng=0)
    >>> [round(x, 4) for x in (found.estimates["psi"], found.estimates["p"], found.standard_errors["p"])]
    [0.6, 0.5, 0.0791]
    """
    starts = None if starts is None else whole_number("starts", starts, 1, 100_000)
    iterations, executor = whole_number("max_iterations", max_iterations, 0, 10**9), checked_executor(executor)
    chart, generator = chart_of(model, known_initial), np.random.default_rng(rng)
    if len(chart.names) > MAX_PARAMETERS or len(chart.names) - len(chart.free_rows[2]) > MAX_TIED:
        raise ModelError(
            f"The model has {len(chart.names):,} parameters. A fit takes {MAX_PARAMETERS:,}, of which {MAX_TIED:,} "
            "may be in laws, rates, ties or expressions."
        )
    samples = read_samples(chart.model, sequences, weights, cohorts, times)
    problem = Problem((isinstance(chart, FamilyChart) and chart.plain) or chart, samples)
    with progress("Fitting") as show, np.errstate(all="ignore"):
        search = Search(Starts(BaumWelch(problem), samples, generator), executor, show)
        best, interrupted = _searched(search, starts, iterations)
        if problem.chart is not chart:
            problem, best = Problem(chart, samples), best._replace(point=_theta(chart, search, best.point))
        verdict, curvature = Verdict(len(chart.names), (), None), None
        try:
            show("the generic rank")
            verdict = generic_verdict(chart, samples, generator)
            if standard_errors and not interrupted and len(chart.names) <= MAX_POLISHED:
                curvature = _curvature(problem, best, len(chart.names) - verdict.rank, show)
        except KeyboardInterrupt:
            interrupted = True
    return _result(search, problem, samples, best, verdict, curvature, interrupted)


def _searched(search: Search, starts: int | None, iterations: int) -> tuple[Candidate, bool]:
    try:
        best, interrupted = search.run(starts, iterations), False
    except KeyboardInterrupt:
        if search.latest is None:
            raise
        best, interrupted = search.latest, True
    if best.value == -np.inf:
        raise ModelError(
            "The data have probability zero for all values of the parameters: some sequence needs an entry that the "
            "model fixes at 0, or lies outside the support of its laws. Zeros in a model are structural; write * for "
            "those that are not."
        )
    return best, interrupted


def _theta(chart: Any, search: Search, point: np.ndarray) -> np.ndarray:
    """The family's parameters for a point of its plain chart. No member lies quite on the boundary."""
    return chart.family.theta(chart.plain.model_at(point + 1e-11 * (search.starts.anchor - point)))


def _curvature(problem: Problem, best: Candidate, deficiency: int, show: Callable[[str], None]) -> Curvature | None:
    found = problem.evaluate(best.point)
    if found is None or not best.converged or best.collapsed:
        return None
    curvature = observed_curvature(problem, best.point, found, show)
    if curvature.flat.shape[1] > deficiency and (
        other := along_ridge(problem, best.point, found.value, curvature.flat)
    ):
        return curvature._replace(elsewhere=observed_curvature(problem, *other, show).spread)
    return curvature


def _result(
    search: Search,
    problem: Problem,
    samples: list[Sample],
    best: Candidate,
    verdict: Verdict,
    curvature: Curvature | None,
    stopped: bool,
) -> Fit:
    chart, observations = problem.chart, problem.observations
    point, model = _valid_model(chart, best.point, search.starts.anchor if problem is search.problem else best.point)
    names, values = chart.reported(point)
    errors, flat, held = np.full(len(names), np.nan), *np.zeros((2, len(names)), dtype=bool)
    if curvature is not None:
        errors, flat, held = curvature.errors(chart.reported_gradients(point))
    flat = flat | np.isin(names, verdict.unidentifiable)
    notes = []
    if best.collapsed:
        notes.append(
            "From every start a law collapsed onto a few observations, where the likelihood has no maximum. "
            "Use fewer states or components, or tie or bound their spreads."
        )
    if (
        (highest := max((c.value for c in search.finished if not c.collapsed), default=0)) > best.value + 0.01
        and search.finished
        and not best.collapsed
        and not stopped
    ):
        notes.append(
            f"A maximum at {highest:.4f} was passed over as spurious: it owes its height to a narrow law on ties or "
            "a few observations."
        )
    if len(names) and curvature is None and best.converged and not (best.collapsed or stopped):
        notes.append(f"Standard errors are computed unless turned off, for up to {MAX_POLISHED:,} parameters.")
    fixed_length = all(sample.chain.length for sample in samples)
    return Fit(
        model=model,
        log_likelihood=best.value,
        estimates=dict(zip(names, values.tolist(), strict=True)),
        standard_errors={
            key: None if absent else error
            for key, error, absent in zip(names, errors.tolist(), flat | held | np.isnan(errors), strict=True)
        },
        unidentifiable=tuple(names[k] for k in np.flatnonzero(flat)),
        boundary=tuple(names[k] for k in np.flatnonzero(held & ~flat)),
        parameters=chart.names,
        rank=verdict.rank,
        observations=observations,
        sample_size=sum(float(sample.weights.sum()) for sample in samples) if fixed_length else observations,
        converged=best.converged and not best.collapsed and (curvature is None or curvature.is_maximum),
        interrupted=stopped,
        starts=len(search.finished),
        starts_at_maximum=search.hits,
        notes=(*notes, *verdict.notes),
        _chart=chart,
        _curvature=curvature,
        _is_estimable=verdict.is_estimable,
    )


def _valid_model(chart: Chart, point: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, Any]:
    """Models are checked in exact arithmetic, where a point on the boundary may lie a rounding error beyond it."""
    entries = np.abs(chart.entries(point))
    rows, columns, _ = chart.derivatives(point)
    vanished = np.isin(chart.kinds[rows], ("probabilities", "rates", "unit")) & (entries[rows] < 1e-15)
    tidy = point.copy()
    for end in (0, 1):
        tidy[columns[vanished & (np.abs(point[columns] - end) < 1e-15)]] = end
    for trial in (tidy, point + 1e-14 * (inside - point), point + 1e-11 * (inside - point)):
        try:
            return trial, chart.model_at(trial)
        except ModelError:
            continue
    return (trial := point + 1e-8 * (inside - point)), chart.model_at(trial)
