"""Building, validating, saving and sampling models."""

import math
import pickle
from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import sympy
from scipy import stats
from scipy.linalg import expm

import hmmident as hi
from hmmident.models.precision import precision_of_digits, significant_digits
from tests.planted import dense

T, E = [[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.3], [0.1, 0.9]]
NORMALS = [{"family": "normal", "mean": 0, "sd": 1}, {"family": "normal", "mean": 2.5, "sd": 0.5}]
MARKED = {
    "family": "independent",
    "channels": [
        {"family": "poisson", "rate": 2},
        {"family": "binomial", "n": 5, "p": 0.3},
        {"family": "exponential", "rate": 4},
        {"family": "normal", "mean": [1, 2], "covariance": [[2, 0.5], [0.5, 1]]},
        {"family": "mixture", "weights": [0.25, 0.75], "components": NORMALS},
    ],
}
MODELS = {
    "typed": hi.HMM(T, E, states=["é", 2], symbols="ab"),
    "fractions": dense(np.random.default_rng(0), 3, 2, 10**18).exact(),
    "floats": dense(np.random.default_rng(0), 3, 2).floating(),
    "float32": dense(np.random.default_rng(0), 3, 2).floating(dtype=np.float32),
    "rounded": dense(np.random.default_rng(0), 3, 2).floating(decimals=6),
    "short floats": hi.HMM(T, E, exact=False),
    "indexed": hi.HMM(T, E, [1, 0], length=4).indexed(),
    "named": hi.HMM(
        [["*", "expit(a)"], ["*", "*"]], E, values={"a": -1, "transition[1,0]": 0.25}, bounds={"a": [None, 0]}
    ),
    "rates": hi.HMM(rates=[["*", 2], [3, "*"]], emission=E),
    "laws": hi.HMM(T, [MARKED, MARKED]),
    "steps": hi.TimeVaryingHMM([{"emission": E, "transition": T}, {"emission": [[0.5, 0.2, 0.3]] * 2}], [0.4, 0.6]),
    "cohorts": hi.Cohorts([hi.HMM([["*", "*"], ["p", "*"]], E, length=k) for k in (2, 3)], values={"p": 1 / 3}),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_or_pickled_model_comes_back_the_same(name, tmp_path):
    model = MODELS[name]
    model.save(tmp_path / "model.json")
    for copy in (hi.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy == model and (copy.exact, copy.precision, copy.values) == (
            model.exact,
            model.precision,
            model.values,
        )
    with pytest.raises(AttributeError, match="immutable"):
        model.exact = False


@pytest.mark.parametrize(
    ("row", "error"),
    [
        ([0.1, 0.2, 0.7], 0),
        (["1/3", 0.5, "1/6"], 0),
        ([0.0001234, 0.5, 0.4998766], 0),
        (["10%", "0,2", "*"], 0),
        ([0.12345, 0.54321, 0.33334], 5e-6),
        ([0.333, 0.333, 0.333], 5e-4),
        ([1 / 3] * 3, 2.2e-16),
        ([1.0, 1e-20, 0], 2.2e-16),
        (np.array([0.1, 0.2, 0.7], dtype=np.float32), 1.2e-7),
        (np.array([0.1, 0.2, 0.7], dtype=np.float32).tolist(), 1.2e-7),
    ],
)
def test_exact_or_floating(row, error):
    model = hi.HMM([[1]], [row])
    assert model.exact == (not error) and max(model.precision) == pytest.approx(error, rel=0.02, abs=0)
    assert model.emission.sum() == (pytest.approx(1, abs=1e-15) if error else 1)


def test_digits_agree_with_repr():
    rng = np.random.default_rng(0)
    values = np.array(
        [float(f"{rng.random() * 10.0 ** -rng.integers(12):.{rng.integers(1, 15)}g}") for _ in range(500)]
    )
    wanted = [len(f"{x:.14e}".split("e")[0].replace(".", "").rstrip("0")) * (x != 1) for x in values]
    assert significant_digits(values).tolist() == wanted
    assert precision_of_digits(np.array([0.912345, 1.23456e-9])).relative == 5e-6


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"transition": [[0.7, 0.2], [0.2, 0.8]]}, "Row 0 of transition sums to 0.9"),
        ({"transition": [[0.5, 0.495], [0.2, 0.8]]}, "0.995"),
        ({"transition": [["1/2", "499999999999999999999/1000000000000000000000"], [0, 1]]}, "sums to 9999"),
        ({"transition": [[0.9, 0.2], [0.1, 0.8]]}, "columns sum to 1"),
        ({"transition": [[0.9, 0.1], [0, 0]]}, "absorbing"),
        ({"transition": [[90, 10], [20, 80]]}, "percentages"),
        ({"transition": [[9, 4], [2, 8]]}, "counts"),
        ({"transition": np.log(T)}, "logarithms"),
        ({"transition": [[-1, 1], [2, -2]]}, "rates"),
        ({"transition": [[0.9, 0.1], [1]]}, r"transition\[1\] has 1"),
        ({"transition": [[0.9, np.nan], [1, 0]]}, "not a finite number"),
        ({"transition": [["a", "b"], [1, 0]]}, "for all values"),
        ({"transition": [[0.9, 0.1], [0, 1]]}, "not irreducible"),
        ({"transition": [[1, 0], [0, 1]], "initial": "stationary"}, "not unique"),
        ({"transition": [["*", "p"], ["q", "*"]], "values": {"p": 0, "q": 0}}, "not unique"),
        ({"emission": [[1], [1], [1]]}, "3 rows for 2 states"),
        ({"emission": [{"family": "poison", "rate": 1}] * 2}, "Did you mean 'poisson'"),
        ({"emission": [{"family": "normal", "mean": 0, "sd": 0}] * 2}, "must be positive"),
        ({"emission": [{"family": "normal", "mean": [0, 0], "covariance": [[1, 2], [2, 1]]}] * 2}, "positive definite"),
        ({"states": ["a", "a"]}, "2 times"),
        ({"values": {"p": 1}}, "no parameter"),
    ],
)
def test_bad_models_are_refused_with_the_cause(arguments, phrase):
    with pytest.raises(hi.ModelError, match=phrase):
        hi.HMM(**{"transition": T, "emission": E} | arguments)


def test_probabilities_are_sums_over_paths():
    planted = dense(np.random.default_rng(1), 3, 2)
    transition, emission, initial = planted
    columns = hi.HMM(transition.T, emission.T, initial, convention="column")
    for word in product(range(2), repeat=3):
        paths = product(range(3), repeat=3)
        terms = (
            initial[a] * transition[a, b] * transition[b, c] * emission[[a, b, c], word].prod() for a, b, c in paths
        )
        wanted = sum(terms)
        assert [m.probability(word) for m in (columns, columns.indexed(), columns.function_form())] == [wanted] * 3
        assert planted.floating().probability(word) == pytest.approx(float(wanted), rel=1e-14)
    assert (
        columns.probability([1], delay=2)
        == columns.probability([None, None, 1])
        == (initial @ transition @ transition @ emission)[1]
    )
    assert columns.log_probability([0] * 5000) < -1000


def test_symbolic_probabilities_and_sympy_entries():
    p, r = sympy.symbols("p r")
    model = hi.HMM.from_function(sympy.Matrix([[1 - p, p], [r, 1 - r]]), {0: "low", 1: "high"})
    assert sympy.simplify(model.probability(["low", "high"]) - r * p / (p + r)) == 0
    assert model.at({p: 0.1, r: 0.3}).probability(["high"]) == Fraction(1, 4)
    with pytest.raises(hi.ModelError, match="Did you mean 'high'"):
        model.probability(["hihg"])


def test_densities_and_times_agree_with_scipy():
    x = [3, 1, 0.2, 0.5, 1.5, 2.0]
    factors = [stats.poisson.pmf(3, 2), stats.binom.pmf(1, 5, 0.3), stats.expon.pdf(0.2, scale=0.25)]
    factors += [stats.multivariate_normal.pdf(x[3:5], [1, 2], [[2, 0.5], [0.5, 1]])]
    factors += [0.25 * stats.norm.pdf(2) + 0.75 * stats.norm.pdf(2, 2.5, 0.5)]
    assert MODELS["laws"].probability([x]) == pytest.approx(np.prod(factors))
    seen = np.array(E)
    wanted = np.array([0.6, 0.4]) * seen[:, 0] @ expm(np.array([[-2, 2], [3, -3]]) * 0.7) @ seen[:, 1]
    assert MODELS["rates"].probability([0, 1], times=[4, 4.7]) == pytest.approx(wanted, rel=1e-13)


@pytest.mark.parametrize("name", ["typed", "indexed", "rates", "steps"])
def test_samples_follow_the_probabilities(name):
    model = MODELS[name]
    counts = Counter(map(tuple, model.sample(2, sequences=20_000, rng=0).tolist()))
    assert all(abs(n / 20_000 - float(model.probability(word))) < 0.012 for word, n in counts.items())


def test_one_long_sample():
    observed, hidden = hi.HMM(T, NORMALS).sample(100_000, rng=0, with_states=True)
    assert hidden[1:][hidden[:-1] == 0].mean() == pytest.approx(0.1, abs=0.005)
    assert observed[hidden == 1].mean() == pytest.approx(2.5, abs=0.01)
    assert MODELS["laws"].sample(20_000, rng=0).mean(axis=0) == pytest.approx([2, 1.5, 0.25, 1, 2, 1.875], rel=0.03)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.json"
    MODELS["typed"].save(path)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(hi.ModelError, match="No space"):
        MODELS["floats"].save(path)
    assert hi.load(path) == MODELS["typed"] and list(tmp_path.iterdir()) == [path]


def test_half_precision_rows_are_rescaled():
    model = hi.HMM(np.full((3, 3), 1 / 3, dtype=np.float16), np.array([[0.1, 0.9]] * 3, dtype=np.float16))
    assert not model.exact and np.allclose(model.transition, 1 / 3)


def test_a_printed_one_may_be_rounded():
    assert hi.HMM([[1]], [[1, 4.89623e-07]]).emission[0, 1] == pytest.approx(4.89623e-07, rel=1e-6)
    with pytest.raises(hi.ModelError, match="sums to"):
        hi.HMM([[1]], [[1, 0.00489623]])


def test_a_state_that_underflows_still_explains_later_symbols():
    model = hi.HMM([[1, 0], [0, 1]], [[1, 0], [0.01, 0.99]], [0.5, 0.5])
    assert model.log_probability([0] * 200 + [1]) == pytest.approx(200 * np.log(0.01) + np.log(0.495))
    levels = hi.HMM([[1, 0], [0, 1]], [{"family": "normal", "mean": mean, "sd": 1} for mean in (0, 10)], [0.5, 0.5])
    assert levels.log_probability([0] * 20 + [10] * 40) == pytest.approx(np.log(0.5) - 1000 - 30 * np.log(2 * np.pi))


def test_a_long_exact_word_matches_plain_fractions():
    model = hi.HMM([["1/3", "2/3"], ["5/7", "2/7"]], [["1/1009", "*"], ["1/2", "*"]], [1, 0])
    row, word = model.initial, [0, 1, 1] * 800
    for letter in word[:60]:
        row = row @ model.joint[letter]
    assert model.probability(word[:60]) == model.indexed().probability(word[:60]) == row.sum()
    exact = model.probability(word)
    assert math.log(exact.numerator) - math.log(exact.denominator) == pytest.approx(model.log_probability(word))


def _forward_in_logarithms(model, logs):
    with np.errstate(divide="ignore"):
        row, moves = (np.log(np.array(part, dtype=float)) for part in (model.initial, model.transition))
    for own in logs:
        row = np.logaddexp.reduce((row + own)[:, None] + moves, axis=0)
    return np.logaddexp.reduce(row)


@pytest.mark.parametrize("moves", [[[0.9, 0.1], [0.2, 0.8]], [[1, 0], [0, 1]]])
def test_long_words_lose_no_state(moves):
    rng = np.random.default_rng(0)
    model = hi.HMM(moves, [[0.999, 0.001, 0], [0.1, 0.4, 0.5]], [0.5, 0.5])
    word = [*[0] * 4200, None, 2, *rng.integers(3, size=2100).tolist()]
    with np.errstate(divide="ignore"):
        logs = [0 if y is None else np.log(np.array(model.emission[:, y], dtype=float)) for y in word]
    wanted = pytest.approx(_forward_in_logarithms(model, logs), rel=1e-12)
    assert model.log_probability(word) == wanted and model.indexed().log_probability(word) == wanted
    gaussian = hi.HMM(moves, [{"family": "normal", "mean": mean, "sd": 1} for mean in (0, 3)], [0.5, 0.5])
    data = np.concatenate([rng.normal(size=3000), [1e4], rng.normal(size=4000)])
    logs = -((data[:, None] - [0, 3]) ** 2 + np.log(2 * np.pi)) / 2
    assert gaussian.log_probability(data) == pytest.approx(_forward_in_logarithms(gaussian, logs), rel=1e-12)
    assert hi.HMM([[1]], [[1, 0]]).log_probability([0, 1] * 2048) == -np.inf


@pytest.mark.parametrize("decimals", [16, 17, 18])
def test_many_decimals_still_cut_small_entries(decimals):
    first = np.array([1 / 3, 2 / 3 - 1e-6 / 7, 1e-6 / 7])
    rows = [first, [2 / 7, 5 / 7 - 1e-7 / 3, 1e-7 / 3]]
    emission = [[float(f"{x:.{decimals}f}") for x in row] for row in rows]
    assert hi.compare(*(hi.HMM(T, own) for own in (rows, emission))).equivalent
