"""Damaged input gives a result or a ``ModelError``, and nothing else. ``HMMIDENT_FUZZ=100`` runs 100 times longer."""

import contextlib
import copy
import io
import json
import os
import random
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import sympy

import hmmident as hi
from hmmident.algebra.parser import parse
from hmmident.io import read_matrices, read_sequences
from tests.io.samples import CHROMHMM, LAB, TRA

pytestmark = pytest.mark.filterwarnings("error")

SEEDS = range(int(os.environ.get("HMMIDENT_FUZZ", "1")))
TOKENS = [*'pq012.e+-*/^()[],;:#"%? \t\n\0', "**", "exp(", "log(", "sqrt(", "expit(", "1e308", "1e-400", "999", "é"]
TOKENS += ["9" * 30, "9" * 5000, "²", "٣", "NA", "inf", "-1", "time", "id", "weight", "cohort", "\r", "sep=", ">"]
JUNK = [None, True, 0, 1, -1, 2, 0.5, 1e-320, 1e299, 1e308, 10**400, float("nan"), float("inf"), [], {}, [[]], [None]]
JUNK += ["", "*", "p", "1-p", "1/0", "1/(p-p)", "exp(999)", "log(p-2)", "p^999", "1e-999", "1e999%", "stationary"]
JUNK += [
    "exact",
    "column",
    "\ud800",
    [1],
    [[1]],
    [0.5, 0.5],
    ["*", "*"],
    {"p": 0.5},
    {"family": "normal"},
    "1/" + "7" * 400,
]
OBJECTS = [1j, b"1", {1}, object(), len, np.zeros((2, 0)), np.array(1.0), np.eye(2, dtype=complex), np.float16(0.5)]
OBJECTS += [
    np.array(["a", "b"]),
    np.array([1, 0], dtype="u8"),
    np.array([1, 0], dtype="m8[s]"),
    Fraction(1, 3),
    range(2),
]

LAWS = [
    {"family": "multivariate_normal", "mean": [0, "m"], "covariance": [[2, 0.5], [0.5, 1]]},
    {
        "family": "independent",
        "channels": [{"family": "normal", "mean": 0, "sd": "*"}, {"family": "exponential", "rate": 2}],
    },
]
MIXED = {
    "family": "mixture",
    "weights": [0.5, 0.5],
    "components": [{"family": "binomial", "n": 3, "p": "p"}, [0.5, 0.5]],
}
PLAIN = {"transition": [[0.9, 0.1], ["1/3", "2/3"]], "emission": [[1, 0], [0.333, 0.666]], "initial": [0.5, 0.5]}
SPECS = [
    PLAIN | {"states": ["a", "b"], "symbols": [0, 1], "length": 3, "convention": "row", "arithmetic": 1e-3},
    {"joint": [[["p/2", "1-p"], [0, 0.5]], [["p/2", 0], ["*", "*"]]], "values": {"p": 0.5}, "bounds": {"p": [0, 1]}},
    {"rates": [["-exp(k)", "exp(k)"], [2, -2]], "emission": LAWS, "values": {"k": 1, "m": 0}, "initial": "stationary"},
    {
        "cohorts": [PLAIN, {"initial": [1], "steps": [{"emission": [MIXED], "transition": [[1]]}]}],
        "values": {"p": "1/2"},
    },
    PLAIN | {"format": "hmmident/1", "arithmetic": "exact"},
]


def tolerating_model_errors():
    return contextlib.suppress(hi.ModelError)


def mutated(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        new = rng.choice(TOKENS).encode() if rng.random() < 0.9 else content[rng.randrange(start + 1) : start]
        content = content[:start] + new + content[start + rng.choice([0, 0, 1, 1, 3, 20]) :]
    return content


def flipped(content, rng):
    damaged = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 255, rng.randrange(256)])
    return bytes(damaged)


def slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from slots(node[key])


@pytest.mark.parametrize("seed", SEEDS)
def test_expressions(seed):
    rng = random.Random(seed)
    for _ in range(600):
        text = mutated(rng.choice([b"p", b"1-p^2/(q+1)", b"2^3^2*exp(-q)"]), rng).decode(errors="ignore")
        try:
            expression = parse(text)
        except hi.ModelError:
            continue
        assert parse(str(expression)).names == expression.names
        with tolerating_model_errors():
            hi.HMM([[1]], [[text, "*"]], values=dict.fromkeys(expression.names, 0.25)).to_dict()


@pytest.mark.parametrize("seed", SEEDS)
def test_constructors(seed):
    rng = random.Random(seed)
    for _ in range(400):
        spec = json.loads(json.dumps(rng.choice(SPECS)))
        for node, key in rng.sample(list(slots(spec)), rng.randint(1, 2)):
            node[key] = copy.deepcopy(rng.choice(JUNK + OBJECTS))
        try:
            model = hi.convert(spec)
        except hi.ModelError:
            continue
        assert hi.convert(json.loads(json.dumps(model.to_dict()))).parameters == model.parameters


@pytest.mark.parametrize("seed", SEEDS)
def test_model_files(seed, tmp_path):
    arrays = {"transition": np.eye(2), "emission": np.eye(2), "initial": [1, 0], "states": ["a", "b"]}
    cells = {"emission": scipy.sparse.csc_array(np.eye(2)), "states": np.array(["a", "b"], dtype=object)}
    np.savez_compressed(npz := io.BytesIO(), **arrays)
    np.savez(stored := io.BytesIO(), **arrays)
    scipy.io.savemat(mat := io.BytesIO(), {"hmm": arrays | cells})
    scipy.io.savemat(packed := io.BytesIO(), arrays, do_compression=True)
    rng = random.Random(seed)
    files = [("a.json", json.dumps(spec).encode(), mutated) for spec in SPECS]
    files += [(name, text.encode(), mutated) for name, text in [("a.txt", CHROMHMM), ("a.tra", TRA), ("a.lab", LAB)]]
    files += [("a.tra", TRA.replace("DTMC", "CTMC").encode(), mutated)]
    files += [("a.npz", x.getvalue(), flipped) for x in (npz, stored)]
    files += [("a.mat", x.getvalue(), flipped) for x in (mat, mat, packed)]
    for name, content, _ in files:
        (tmp_path / name).write_bytes(content)
    for name, content, damage in files:
        for _ in range(25):
            (tmp_path / name).write_bytes(damage(content, rng))
            with tolerating_model_errors():
                hi.load(tmp_path / name)
        (tmp_path / name).write_bytes(content)
        assert isinstance(hi.load(tmp_path / name), hi.Model)


@pytest.mark.parametrize("seed", SEEDS)
def test_tables(seed, tmp_path):
    rng, good, bad = random.Random(seed), tmp_path / "good", tmp_path / "bad"
    good.write_text(",a,b\na,0.5,0.5\nb,1,0")
    models = [hi.convert(spec) for spec in SPECS[:3]] + [hi.HMM([[1]], [{"family": "normal", "mean": 0, "sd": 1}])]
    texts = [good.read_bytes(), b"0;1\n1;0", b"0\n1\n\n1", b"id,time,y\n1,0,1\n1,1,0", b"h weight\n01 2", b">a\n01"]
    for _ in range(200):
        bad.write_bytes(mutated(rng.choice(texts), rng))
        with tolerating_model_errors():
            assert read_matrices(*rng.choice([(bad, good), (good, bad), (good, good, bad)])).size == 2
        options = {"layout": [None, None, "observations", "sequences"], "blank_lines": [None, "split", "missing"]}
        with tolerating_model_errors():
            data = read_sequences(bad, rng.choice(models), **{key: rng.choice(x) for key, x in options.items()})
            assert str(data) and all(map(len, data.sequences))


@pytest.mark.parametrize(
    "entry",
    [
        "1" * 90_000 + "x",
        "9" * 3999 + "^1000",
        "((1e3000*p)^30)^30",
        "+".join(f"1/({k}+1e3000)" for k in range(50)),
        "p^1000",
        sympy.Float("1e999") * sympy.Symbol("p"),
        sympy.Integer(10) ** 5000 * sympy.Symbol("p"),
        reduce(lambda inner, _: sympy.exp(inner, evaluate=False), range(600), sympy.Symbol("p")),
        np.timedelta64(1, "s"),
    ],
    ids=range(9),
)
def test_entries_that_would_take_long_or_overflow_are_refused(entry):
    with pytest.raises(hi.ModelError, match=r"cannot be read|too many digits"):
        hi.HMM([[1]], [[entry, "*"]], values={"p": "1/" + "7" * 3000})
