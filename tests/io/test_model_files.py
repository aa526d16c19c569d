import io
import json
import struct
import zipfile
import zlib
from fractions import Fraction
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import hmmident as hi
from hmmident.models.laws import FAMILIES
from hmmident.models.reading import KEYS
from tests.io.samples import CHROMHMM, LAB, TRA

TRANSITION, EMISSION = np.array([[0.9, 0.1], [0.25, 0.75]]), np.array([[0.5, 0.5, 0], [0.125, 0.375, 0.5]])
MODEL = hi.HMM(TRANSITION, EMISSION, [0.2, 0.8], states=["dry", "très wet"], symbols=[1, 2, 3])


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(name, text, **others):
    for suffix, other in others.items():
        Path(name).with_suffix(f".{suffix}").write_text(other)
    Path(name).write_text(text)
    return hi.load(name)


def test_convert_takes_dicts_and_paths():
    MODEL.save("model")
    assert hi.convert("model") == hi.convert(Path("model")) == hi.convert(MODEL.to_dict()) == MODEL
    with pytest.raises(hi.ModelError, match=r"HMM\(transition"):
        hi.convert(TRANSITION)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "1,0\n0,1", "read_matrices"),
        ("a.pkl", "", "pickle"),
        ("a.json", " ", "empty"),
        ("a.json", '{"transitions": [[1]], "emission": [[1]]}', "Did you mean 'transition'"),
        ("a.npz", "text", "damaged"),
        ("a.mat", "MATLAB 7.3 MAT-file", "-v7"),
        ("a.tra", TRA, "needs a.lab"),
        ("a.txt", CHROMHMM.rpartition("\n")[0], "emissionprobs line for state 2"),
        ("a.txt", CHROMHMM + "\nprobinit\t1\t0.5", "line 16 repeats"),
        ("a.txt", CHROMHMM.replace("0.8", "0.3"), "'k4' in state 1"),
        ("a.txt", CHROMHMM.replace("probinit\t2", "probinit\t3"), "line 3: the state"),
    ],
)
def test_faults_are_named(name, text, cause):
    with pytest.raises(hi.ModelError, match=cause):
        load(name, text)


@pytest.mark.parametrize(
    "text",
    [CHROMHMM, "My model\n\n" + CHROMHMM.upper().replace("\t", ";").replace(".", ","), CHROMHMM.replace("\t", "  ")],
)
def test_chromhmm(text):
    model = load("model_2.txt", text)
    assert model.states == (1, 2)
    assert model.probability([[1, 0]]) == Fraction("0.25") * Fraction("0.1") + Fraction("0.75") * Fraction("0.00004")


def test_prism():
    model = load("coin.tra", TRA, lab=LAB)
    assert model == hi.load("coin.lab") and model.exact and model.symbols == ("{}", "end&won")
    assert model.probability(["{}", "{}", "end&won"]) == Fraction(1, 6)
    assert load("coin.tra", TRA.replace("1/3", "p").replace("2/3", "1-p")).parameters == ("p",)
    assert load("coin.tra", TRA.replace("DTMC", "CTMC").replace("1/3", "4")).rates[0, 0] == Fraction(-14, 3)


@pytest.mark.parametrize(
    ("transitions", "labels", "cause"),
    [
        (TRA.replace("3 5", "3 4 5"), LAB, "MDP"),
        (TRA.replace("3 5", "3 6"), LAB, "announces"),
        (TRA.replace("1 2 1/2", "1 3 1/2"), LAB, "line 6: a state"),
        (TRA, LAB + "1: 0", "init to 2 states"),
        (TRA, LAB + "1: 7", "no label has the number '7'"),
    ],
)
def test_prism_faults(transitions, labels, cause):
    with pytest.raises(hi.ModelError, match=cause):
        load("coin.tra", transitions, lab=labels)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save):
    save("a.npz", transmat_=TRANSITION, emissionprob_=EMISSION, pi=[0.2, 0.8], states=MODEL.states, symbols=[1, 2, 3])
    assert hi.load("a.npz") == MODEL
    save("a.npz", joint=np.float32(MODEL.joint), initial="stationary", seed=3)
    model = hi.load("a.npz")
    assert model.stationary and model.precision.relative > 1e-8 and "'seed'" in model.notes[-1]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"transition": TRANSITION.astype(object), "emission": EMISSION}, "pickled"),
        ({"arr_0": TRANSITION, "arr_1": EMISSION}, "holds 'arr_0' and 'arr_1'"),
        ({"trans": TRANSITION, "esttr": TRANSITION, "emis": EMISSION}, "could each be transition"),
        ({"A": TRANSITION, "B": EMISSION, "intial": [1, 0]}, "'intial'"),
    ],
)
def test_npz_faults(arrays, cause):
    np.savez("a.npz", **arrays)
    with pytest.raises(hi.ModelError, match=cause):
        hi.load("a.npz")


def test_announced_sizes_are_refused_before_anything_is_unpacked():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6, 9)})
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("joint.npy", header.getvalue())
    with pytest.raises(hi.ModelError, match="limit"):
        hi.load("a.npz")
    packed = zlib.compress(struct.pack("<II", 14, 2**32 - 1))
    Path("a.mat").write_bytes(b" " * 126 + b"IM" + struct.pack("<II", 15, len(packed)) + packed)
    with pytest.raises(hi.ModelError, match="unpacks to more than"):
        hi.load("a.mat")


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("in_struct", [False, True])
def test_mat(compressed, in_struct):
    arrays = {"transmat": TRANSITION, "obsmat": scipy.sparse.csc_array(EMISSION), "prior": [[0.2], [0.8]]}
    arrays |= {"states": np.array(MODEL.states, dtype=None if in_struct else object), "symbols": [1.0, 2.0, 3.0]}
    scipy.io.savemat("a.mat", {"hmm": arrays} if in_struct else arrays | {"z": 1j}, do_compression=compressed)
    assert hi.load("a.mat") == MODEL


def test_matlab_starts_one_step_before_the_first_symbol():
    scipy.io.savemat("a.mat", {"TRANS": TRANSITION, "EMIS": EMISSION})
    model, word = hi.load("a.mat"), [1, 2, 0, 2]
    forward = np.array([1.0, 0.0])
    for symbol in word:
        forward = forward @ TRANSITION * EMISSION[:, symbol]
    assert float(model.probability(word)) == pytest.approx(forward.sum())
    assert model.at({"transition[0,0]": 0.5}).initial.tolist() == [0.5, 0.5]


def test_a_floating_matlab_model_keeps_its_tie_when_saved():
    transition, emission = np.random.default_rng(0).dirichlet(np.ones(3), (2, 3))
    (model := hi.io.from_matlab(transition, emission)).save("a.json")
    for copy in (model, hi.load("a.json")):
        assert len(copy.parameters) == 12 and np.allclose(copy.initial, transition[0], rtol=1e-14)


def test_the_schema_knows_the_keys_and_families_that_load_knows():
    definitions = hi.io.schema()["$defs"]
    assert set(definitions["model"]["properties"]) == {*KEYS, "generators"}
    assert {law["properties"]["family"]["const"] for law in definitions["law"]["oneOf"][1:]} == set(FAMILIES)


def test_the_schema_takes_saved_models_and_refuses_what_load_refuses():
    jsonschema.Draft202012Validator.check_schema(schema := hi.io.schema())
    validator = jsonschema.Draft202012Validator(schema)
    law = {"family": "mixture", "weights": ["*", "*"], "components": [{"family": "binomial", "n": 3, "p": "p"}] * 2}
    varying = hi.TimeVaryingHMM([{"emission": [law]}], [1], values={"p": "1/3"}, bounds={"p": [0, None]})
    rates = hi.HMM(rates=[[-1, 1], [2, -2]], emission=EMISSION)
    for model in (MODEL, MODEL.indexed().floating(), rates, hi.Cohorts([varying, MODEL]), load("a.txt", CHROMHMM)):
        model.save("model.json")
        validator.validate(json.loads(Path("model.json").read_text()))
    for change in ({"joint": [[[1]]]}, {"lenght": 3}, {"emission": [{"family": "normal"}] * 2}, {"initial": 1}):
        assert not validator.is_valid(MODEL.to_dict() | change)
        with pytest.raises(hi.ModelError):
            hi.convert(MODEL.to_dict() | change)
