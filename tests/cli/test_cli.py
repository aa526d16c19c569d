import json
import subprocess
import sys
from pathlib import Path

import pytest

import hmmident as hi
from hmmident.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
CHANNEL, LEVELS, FIT, REFIT = (
    EXAMPLES / f"{n}.json" for n in ("gilbert_elliott", "three_levels", "weather_fit", "weather_refit")
)
VALUES = [f"--set={pair}" for pair in ("p=0.1", "r=0.3", "k=0.99", "h=0.4")]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("arguments", "status", "phrase", "data"),
    [
        (["check", CHANNEL], 0, "Identifiable", {"rank": 4}),
        (["check", LEVELS], 1, "fading and jammed have the same future", {"deficiency": 3}),
        (["check", CHANNEL, "--set", "p=1/4", "--set", "r=3/4"], 1, "Not identifiable", {"rank": 2}),
        (["check", FIT, "--samples", "2000"], 0, "standard error", {"rank": 7}),
        (["compare", CHANNEL, LEVELS], 0, "for all values", {"similarity": [["1", "0"], ["0", "1"]]}),
        (["compare", FIT, REFIT], 0, "mere relabelling", {"relabelling": [1, 0]}),
        (["compare", CHANNEL, FIT, *VALUES], 1, "separates them", {"equivalent": False}),
        (["minimize", LEVELS], 0, "Reduced from 3", {"order": 2}),
        (["minimize", FIT, "--tolerance", "0.05"], 3, "undecided", {"order": None}),
        (["align", REFIT, FIT], 0, "Relabelled", {"permutation": [1, 0]}),
        (["design", FIT], 0, "exponential family", {"dimension": 6}),
        (["design", LEVELS], 0, "Fix w, s and t", {"keep": ["p", "r", "k", "h"]}),
    ],
)
def test_reports_statuses_and_json(run, arguments, status, phrase, data):
    found, text, errors = run(*arguments)
    assert (found, errors) == (status, "") and phrase in text
    found, text, _ = run(*arguments, "--json")
    assert found == status and json.loads(text).items() >= data.items()


def test_from_design_to_fit_through_files(run):
    truth = hi.load(CHANNEL).at({"p": 0.1, "r": 0.3, "k": 0.99, "h": 0.4})
    Path("data.txt").write_text("\n".join(truth.sample(3000, rng=0)))
    assert run("minimize", LEVELS, "-o", "small.json")[0] == 0
    assert run("design", "small.json", *VALUES, "-o", "family.json")[0] == 0
    fits = [
        json.loads(run("fit", name, "data.txt", "--json", "-o", f"fit_{name}")[1])
        for name in ("small.json", "family.json")
    ]
    assert fits[0]["log_likelihood"] == pytest.approx(fits[1]["log_likelihood"], abs=1e-4)
    assert run("compare", "fit_small.json", "fit_family.json", "--tolerance", "1e-3")[0] == 0
    assert run("check", "fit_small.json", "--plot", "graph.png")[0] == 0 and Path("graph.png").stat().st_size


def test_matrices_in_place_of_a_model(run):
    Path("t.csv").write_text("0.9,0.1\n0.2,0.8\n")
    Path("e.csv").write_text("0.7,0.3\n0.1,0.9\n")
    assert run("check", "--transition", "t.csv", "--emission", "e.csv")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["check", "absent.json"], "Cannot read absent.json"),
        (["check", "bad.json"], "bad.json: Row 0 of transition sums to 0.9"),
        (["check"], "Give a model file"),
        (["check", CHANNEL, "--set", "pp=1"], "Did you mean 'p'"),
        (["check", CHANNEL, "--set", "p=2"], "cannot be negative"),
        (["compare", FIT, FIT, "--tolerance", "nan"], "tolerance"),
        (["minimize", FIT, "-o", "nowhere/out.json"], "Cannot write"),
        (["minimize", "bad.json", "-o", "bad.json"], "one of the inputs"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, phrase):
    Path("bad.json").write_text('{"transition": [[0.7, 0.2], [0.2, 0.8]], "emission": [[1], [1]]}')
    status, text, errors = run(*arguments)
    assert (status, text) == (2, "") and phrase in errors and errors.count("\n") == 1


def test_an_internal_error_is_no_verdict(run, monkeypatch):
    monkeypatch.setattr(hi, "compare", lambda *_, **__: 1 / 0)
    assert run("compare", FIT, FIT)[0] == 70


def test_labels_cannot_drive_the_terminal(run):
    hi.HMM([[0.5, 0.5]] * 2, [[1], [1]], states=["\x1b[2J", "[bold]"]).save("model.json")
    text = run("minimize", "model.json")[1]
    assert "\x1b" not in text and r"\x1b[2J and [bold]" in text


@pytest.mark.parametrize("files", [(FIT, REFIT), (CHANNEL, LEVELS)])
def test_a_small_comparison_loads_no_heavy_library(files):
    code = "import sys; from hmmident.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, "compare", *files], capture_output=True, text=True
    ).stdout.split()
    assert "hmmident.equivalence.comparing.compare" in loaded and not {"scipy", "sympy", "networkx", "numba"} & set(
        loaded
    )


def test_check_gives_its_verdict_past_the_limits_of_structure(run, monkeypatch):
    monkeypatch.setattr("hmmident.equivalence.systems.linearize.MAX_STATES", 1)
    status, text, _ = run("check", CHANNEL)
    assert status == 0 and "was not examined" in text
    assert json.loads(run("check", CHANNEL, "--json")[1])["structure"] is None


def test_check_counts_sequences_of_a_given_length(run):
    hi.HMM([[1, 0], [0, 1]], [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5]).save("classes.json")
    status, text, _ = run("check", "classes.json", "--samples", 500, "--length", 4)
    assert status == 0 and "standard error" in text
    assert run("check", "classes.json", "--length", 4)[0] == 2
