import numpy as np
import pytest

from hmmident import ModelError
from hmmident.em import Step, alternate

COUNTS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])
DEATHS = np.arange(10)


def expected_counts(parameters):
    """A two-component Poisson mixture on which plain EM needs thousands of steps."""
    weight, *rates = parameters
    if not (0 < weight < 1 and min(rates) > 0):
        return Step(np.inf)
    parts = np.array([w * np.exp(-r) * r**DEATHS for w, r in zip((weight, 1 - weight), rates, strict=True)])
    return Step(-COUNTS @ np.log(parts.sum(0)), COUNTS * parts / parts.sum(0))


def maximize(counts):
    return np.array([counts[0].sum() / counts.sum(), *(counts @ DEATHS / counts.sum(1))])


def run(**options):
    return alternate(expected_counts, maximize, [0.3, 1.0, 2.5], **options)


@pytest.mark.parametrize("acceleration", ["squarem", "anderson"])
def test_acceleration_is_monotone_and_far_shorter(acceleration):
    slow, fast = run(), run(acceleration=acceleration)
    assert slow.converged and fast.converged
    assert fast.parameters == pytest.approx(slow.parameters, abs=1e-3)
    assert fast.objective <= slow.objective + 1e-9
    assert fast.evaluations < slow.evaluations / 10
    assert np.diff(fast.history).max() < 1e-10


def test_the_iteration_cap_is_not_convergence():
    capped = run(max_iterations=5)
    assert (capped.converged, capped.status, capped.iterations) == (False, "iteration limit", 5)
    assert "did not converge" in repr(capped)


def test_a_gap_overrules_a_still_objective():
    assert not alternate(lambda x: Step(0.0, x, gap=1.0), lambda x: x, [0.0], max_iterations=20).converged


def test_an_interrupt_returns_the_best_so_far():
    def interrupt(iteration, _):
        if iteration == 7:
            raise KeyboardInterrupt

    stopped = run(callback=interrupt)
    assert stopped.status == "interrupted"
    assert stopped.objective == run(max_iterations=7).objective


def test_the_callback_can_stop_the_run():
    assert run(callback=lambda iteration, _: iteration == 2).status == "stopped"


def test_a_start_out_of_bounds_is_reported():
    assert alternate(expected_counts, maximize, [2.0, 1, 1]).status == "not finite"


@pytest.mark.parametrize("options", [{"acceleration": "fast"}, {"tolerance": -1}, {"max_iterations": 1.5}])
def test_bad_options_are_refused(options):
    with pytest.raises(ModelError):
        run(**options)
