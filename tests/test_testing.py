import importlib

import pytest

import hmmident as hi
from hmmident.equivalence.comparing.result import Comparison
from hmmident.testing import assert_equivalent, assert_identifiable

COIN = hi.HMM([[1]], [[0.5, 0.5]])


def test_a_failure_shows_the_report():
    with pytest.raises(AssertionError, match="Not equivalent"):
        assert_equivalent(COIN, hi.HMM([[1]], [[0.4, 0.6]]))
    one_visit = hi.HMM([[1, 0], [0, 1]], [["1-p", "p"], [1, 0]], ["psi", "*"], length=1)
    with pytest.raises(AssertionError, match="psi"):
        assert_identifiable(one_visit)
    assert_identifiable(one_visit, known_initial=True)


def test_undecided_fails(monkeypatch):
    monkeypatch.setattr(Comparison, "report", lambda _: ["Undecided."])
    module = importlib.import_module("hmmident.equivalence.comparing.compare")
    monkeypatch.setattr(module, "compare", lambda *_: Comparison(None, "floating"))
    with pytest.raises(AssertionError, match="Undecided"):
        assert_equivalent(COIN, COIN)
