import numpy as np
import pytest

from hmmident import InfeasibleError, ModelError, em, geometry as g

SOURCE = [0.6, 0.4]
COSTS = np.array([[[0, 1, 0.3], [1, 0, 0.4]], [[0, 0, 1], [0, 0.2, 1]]])
CHANNELS = g.conditional_system(SOURCE, 3)
SILENT = g.ExponentialSubfamily(np.tile(np.eye(3), 2)[:2])


@pytest.mark.parametrize("m_step", ["exact", "faces", "primal", "dual"])
@pytest.mark.parametrize("at_most", [False, True])
def test_every_algorithm_finds_the_rate_within_its_bound(m_step, at_most):
    limits = [0.2, 0.3]
    family = g.MixtureSubfamily(COSTS, limits, at_most)
    found = em.minimize_divergence(CHANNELS, family, SILENT, m_step=m_step, radius=np.log(3), max_iterations=12)
    rate = em.rate_distortion(SOURCE, COSTS, limits, equality=not at_most)
    bound = found.error_bound or em.error_bounds.sublinear_bound(13, np.log(3))
    assert rate.lower <= found.divergence <= rate.upper + min(bound, 0.01)
    assert (COSTS.reshape(2, -1) @ CHANNELS.gradient(found.mixture_point) <= np.add(limits, 1e-11)).all()


def test_a_convex_family_given_by_its_projection_with_acceleration():
    family = g.MixtureSubfamily(COSTS[:1], [0.2], at_most=True)
    found = em.minimize_divergence(
        CHANNELS, lambda theta: g.m_projection(CHANNELS, family, theta).theta, SILENT, acceleration="squarem"
    )
    assert found.converged
    assert found.divergence == pytest.approx(em.rate_distortion(SOURCE, COSTS[0], 0.2).rate, abs=1e-8)


def test_the_nearest_independent_process_to_a_sticky_chain():
    chains = g.markov_system(np.ones((2, 2)))
    sticky = g.MixtureSubfamily([np.eye(2), [[1, 1], [0, 0]]], [0.9, 0.5])
    found = em.minimize_divergence(chains, sticky, g.ExponentialSubfamily([[[0, 1], [0, 1]]]), [1.0])
    assert found.divergence == pytest.approx(0.9 * np.log(1.8) + 0.1 * np.log(0.2))


def test_a_custom_potential_gives_the_distance_between_lines():
    space = g.custom_system(lambda t: t @ t / 2, np.zeros(3), gradient=lambda t: t, hessian=lambda t: np.eye(3))
    line = g.MixtureSubfamily([[0, 0, 1], [1, -1, 0]], [2, 1])
    assert em.minimize_divergence(space, line, g.ExponentialSubfamily([[1, 0, 0]])).divergence == pytest.approx(2)


@pytest.mark.parametrize("m_step", ["exact", "faces", "primal", "dual"])
def test_an_empty_family_is_infeasible(m_step):
    with pytest.raises(InfeasibleError):
        em.minimize_divergence(CHANNELS, g.MixtureSubfamily(COSTS[:1], [-1], True), SILENT, m_step=m_step)


def test_bad_arguments_are_refused():
    with pytest.raises(ModelError, match="m_step"):
        em.minimize_divergence(CHANNELS, g.MixtureSubfamily(COSTS, [1, 1]), SILENT, m_step="newton")
    with pytest.raises(ModelError, match="iteration"):
        em.error_bounds.sublinear_bound(0, 1.0)
