"""What the result says, and what it refuses."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

import hmmident as hi
from hmmident.local.identifiability import verification
from hmmident.local.identifiability.design import Design

OCCUPANCY = hi.HMM([[1, 0], [0, 1]], [["1-p", "p"], [1, 0]], ["psi", "*"], length=1)
EMISSION = [[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]]


def test_the_report_gives_the_verdict_the_names_and_the_remedies():
    result = hi.identifiability(OCCUPANCY)
    first, *rest = str(result).splitlines()
    assert not result and first.startswith("Not identifiable: 2 parameters")
    for phrase in ("p*psi", "Fixing p ", "longer than 1 would raise the rank to 2", "chance of a wrong rank"):
        assert any(phrase in line for line in rest)
    assert json.loads(json.dumps(result.to_dict()))["unidentifiable"] == ["psi", "p"]


def test_combinations_are_offered_on_the_result():
    result = hi.identifiability(OCCUPANCY)
    assert list(map(str, result.combinations)) == ["p*psi"] and "psi" in str(result.reparametrization())


def test_the_entry_that_completes_a_row_is_named_too():
    result = hi.identifiability(hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[0.2, 0.8], [0.2, 0.8]]))
    assert "transition[0,1]" in set(result.unidentifiable) - set(result.parameters)
    assert result.is_estimable("transition[0,1]") is False and result.is_estimable("3*emission[0,1]+emission[1,1]")
    assert "singular point" in str(result)


def test_one_long_sequence_loses_the_start_and_transient_states():
    transient = hi.HMM([[0.5, 0.3, 0.2], [0, 0.6, 0.4], [0, 0.1, 0.9]], EMISSION, [0.5, 0.25, 0.25])
    ((states, rank, lost),) = hi.identifiability(transient).one_sequence
    assert (states, rank) == ((1, 2), 4)
    assert {key.partition("[")[0] + key.partition("[")[2][0] for key in lost} == {
        *("initial0", "initial1", "initial2", "transition0", "emission0")
    }
    assert hi.identifiability(transient.floating()).one_sequence == ((states, rank, lost),)
    mixing = hi.identifiability(hi.HMM([[0.9, 0.1], [0.3, 0.7]], EMISSION[:2], [0.5, 0.5]))
    assert mixing.one_sequence == (((0, 1), 4, ("initial[0]", "initial[1]")),)
    absorbed = hi.identifiability(hi.HMM([[0.5, 0.3, 0.2], [0, 1, 0], [0, 0, 1]], EMISSION, [1, 0, 0]))
    assert [run[:2] for run in absorbed.one_sequence] == [((1,), 1), ((2,), 1)]
    assert "2 closed classes" in str(absorbed)


def test_zeros_are_counted_both_ways():
    model = hi.HMM([[0.5, 0.5, 0], [0, 0.6, 0.4], [0.1, 0, 0.9]], EMISSION, exact=False)
    result = hi.identifiability(model)
    assert (result.rank, result.other_zeros.rank, hi.identifiability(model, zeros="estimated").rank) == (6, 9, 9)
    assert "a count of 9 for AIC" in str(result)


@pytest.mark.parametrize(("second", "near"), [([0.334, 0.666], True), ([0.421, 0.579], False)])
def test_a_redundant_model_within_the_rounding_of_decimals_is_mentioned(second, near):
    result = hi.identifiability(hi.HMM([[0.912, 0.088], [0.301, 0.699]], [[0.333, 0.667], second]))
    assert result.identifiable and result.arithmetic == "exact"
    assert result.nearly_redundant == near == ("within their rounding" in str(result))


def test_a_large_sparse_model_is_reported_without_its_costly_extras():
    ring = (np.eye(90) + np.roll(np.eye(90), 1, axis=1)) / 2
    result = hi.identifiability(hi.HMM(ring, np.eye(89, dtype=int)[[0, *range(89)]]))
    assert "see .other_zeros" in str(result) and "other_zeros" not in result.to_dict()


def test_rescaled_rows_are_reported():
    assert "rescaled" in str(hi.identifiability(hi.HMM([[0.912, 0.087], [0.301, 0.699]], EMISSION[:2])))


def test_an_undecided_result_is_no_truth_value():
    result = dataclasses.replace(hi.identifiability(OCCUPANCY), identifiable=None, rank=None, rank_bounds=(1, 2))
    assert str(result).startswith("Undecided") and result.deficiency is None
    for demand in (bool, type(result).verify):
        with pytest.raises(hi.UndecidedError):
            demand(result)


def test_verification_rejects_false_certificates():
    result, rng = hi.identifiability(OCCUPANCY), np.random.default_rng(0)

    def accepts(rank, directions):
        return verification.verify(Design(OCCUPANCY), rank, result.point, directions, 1e-15, rng)

    assert accepts(1, result.directions) and accepts(1, result.directions.astype(float))
    assert not accepts(1, result.directions * [1, 2]) and not accepts(1, result.directions.astype(float) * [1, 1.001])
    assert not accepts(2, np.zeros((0, 2)))


def test_a_model_without_unknowns():
    result = hi.identifiability(hi.HMM([[0, 1], [1, 0]], [[1, 0], [0, 1]]))
    assert result and result.rank == 0 and "no unknown" in str(result) and result.verify()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hi.identifiability(OCCUPANCY, zeros="free"), "structural"),
        (lambda: hi.identifiability(OCCUPANCY, "estimated"), "known_initial"),
        (lambda: hi.identifiability(OCCUPANCY).is_estimable("psy*p"), "Did you mean 'psi'"),
        (lambda: hi.identifiability(OCCUPANCY).is_estimable("emission[7,0]"), "no parameter or entry"),
        (lambda: hi.identifiability(OCCUPANCY).is_estimable("__import__('os')"), "cannot be read"),
        (lambda: hi.identifiability(OCCUPANCY.with_values({"p": 0})).is_estimable("psi/p"), "not defined"),
        (lambda: hi.identifiability(hi.HMM([[1]], [["sqrt(p)", "*"]], values={"p": 0})), "derivative"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(hi.ModelError, match=message):
        call()


def test_the_default_path_loads_no_heavy_library():
    code = (
        "import sys, hmmident as hi;"
        "print(hi.identifiability(hi.HMM([[0.9, 0.1], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]])));"
        "assert not {'sympy', 'scipy', 'networkx', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_full_rank_is_verified_away_from_singular_points():
    results = [hi.identifiability(hi.builders.gilbert_elliott(), rng=seed) for seed in range(150)]
    assert all(r.point["p"] + r.point["r"] != 1 and r.point["k"] != r.point["h"] for r in results)
    assert results[0].verify()


@pytest.mark.parametrize(
    "row", [["exp(-2)", "expit(a)/4", "1-exp(-2)-expit(a)/4"], [0, "exp(-a)/3", "1-0.3333333333333333*exp(-a)"]]
)
def test_a_row_that_misses_its_sum_by_a_rounding_shows_nothing(row):
    assert hi.identifiability(hi.HMM([row, [1, 0, 0], [1, 0, 0]], [[1]] * 3, [1, 0, 0])).rank == 0


def test_an_irrational_constant_is_not_taken_for_its_decimals():
    memoryless = hi.HMM([["exp(-2)", "*"], ["*", "1-exp(-2)"]], [[0.2, 0.8], [0.7, 0.3]])
    assert hi.identifiability(memoryless).rank == 2
