"""The builders against closed forms from their literature."""

from fractions import Fraction

import pytest
import sympy

import hmmident as hi
from hmmident import builders


def same(got, wanted):
    return sympy.cancel(got - wanted) == 0


def test_capture_histories_have_their_textbook_probabilities():
    phi1, phi2, phi3, p2, p3, p4 = sympy.symbols("phi1 phi2 phi3 p2 p3 p4")
    first, second, _ = builders.cormack_jolly_seber(4).cohorts
    assert same(first.probability([1, 0, 1, 0]), phi1 * (1 - p2) * phi2 * p3 * (1 - phi3 * p4))
    assert same(second.probability([1, 1, 1]), phi2 * p3 * phi3 * p4)
    assert builders.cormack_jolly_seber(9, survival="constant", capture="constant").parameters == ("phi", "p")


def test_an_unseen_animal_may_be_at_either_site():
    model = builders.multistate(2, 3, survival="site", movement="constant", capture="site")
    phi_a, phi_b, ab, ba, p_a, p_b = sympy.symbols("phiA phiB psiAB psiBA pA pB")
    wanted = phi_a * ((1 - ab) * (1 - p_a) * phi_a * ab + ab * (1 - p_b) * phi_b * (1 - ba)) * p_b
    assert same(model.cohorts[0].probability([1, 0, 2]), wanted)
    assert len(builders.multistate(4, 10).parameters) == 9 * (4 + 12 + 4)


def test_occupancy_and_latent_classes():
    psi, p, epsilon, gamma = sympy.symbols("psi p epsilon gamma")
    assert same(builders.occupancy(2).probability([0, 0]), psi * (1 - p) ** 2 + 1 - psi)
    assert same(builders.occupancy(1, 2).probability([0, 1]), (psi * (1 - p) * (1 - epsilon) + (1 - psi) * gamma) * p)
    w, a, b, c, d = sympy.symbols("w0 p0_0 p1_0 p0_1_2 p1_1_2")
    assert same(builders.latent_class(2, 2, [2, 3]).probability([0, 2]), w * (1 - a) * c + (1 - w) * (1 - b) * d)


def test_homogeneous_structures():
    channel = builders.gilbert_elliott(values={"p": "1/10", "r": "3/10", "k": 1, "h": "1/2"})
    assert channel.probability(["error"]) == Fraction(1, 8)
    assert len(builders.free(3, ["a", "b"], "free").parameters) == 6 + 3 + 2
    assert builders.left_to_right(4, "normal", jump=2).pattern.sum(axis=1).tolist() == [3, 3, 2, 1]
    ring = builders.aggregated_markov("CCO", [(0, 1), (1, 2), (2, 0)], directed=True, continuous_time=False)
    assert (ring.parameters, ring.symbols) == (("p01", "p12", "p20"), ("C", "O"))
    assert len(builders.aggregated_markov([0] * 6 + [1] * 6).parameters) == 12 * 11


@pytest.mark.parametrize(
    "model", [builders.cormack_jolly_seber(4), builders.multistate(2, 3), builders.occupancy(2, 2)]
)
def test_a_built_model_is_the_one_its_file_describes(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = hi.load(tmp_path / "model.json")
    assert loaded == model
    assert [block.name for block in loaded.blocks] == [block.name for block in model.blocks]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: builders.cormack_jolly_seber(1), "occasions must be a whole number from 2"),
        (lambda: builders.cormack_jolly_seber(5, survival="age"), '"constant", "time"'),
        (lambda: builders.multistate(26, 1000), "limit"),
        (lambda: builders.free(2, "poison"), "Did you mean 'poisson'"),
        (lambda: builders.aggregated_markov("CCO", [(0, 3)]), "from 0 to 2"),
        (lambda: builders.aggregated_markov("CCO", [0, 1]), "pair"),
        (lambda: builders.latent_class(2, 3, [2, 2]), "one for each"),
    ],
)
def test_bad_arguments_are_explained(build, message):
    with pytest.raises(hi.ModelError, match=message):
        build()
