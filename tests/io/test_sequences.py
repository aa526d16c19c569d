import numpy as np
import pytest

import hmmident as hi
from hmmident.io import read_sequences

NORMAL, POISSON = {"family": "normal", "mean": 0, "sd": 1}, {"family": "poisson", "rate": 2}
BITS = hi.HMM([[1]], [[0.5, 0.5]])
VISITS = hi.HMM([[1]], [[0.5, 0.5]], length=3)
WEATHER = hi.HMM([[1]], [[0.5, 0.5]], symbols=["sunny", "light rain"])
DNA = hi.HMM([[1]], [[0.25] * 4], symbols="ACGT")
REAL, COUNTS = hi.HMM([[1]], [NORMAL]), hi.HMM([[1]], [POISSON])
PAIRS = hi.HMM([[1]], [{"family": "independent", "channels": [NORMAL, POISSON]}])
RATES = hi.HMM(rates=[[-1, 1], [2, -2]], emission=[[1, 0], [0, 1]])
COHORTS = hi.Cohorts([VISITS, BITS])
NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(model, text, **options):
        (tmp_path / "data").write_bytes(text.encode())
        return read_sequences(tmp_path / "data", model, **options)

    return read


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        (BITS, "0\n1 \nNA\n1\n\n", [[0, 1, None, 1]]),
        (BITS, "\ufeffRun 1 of the geyser\r\n\r\nlong\r\n0\r\n1.0\r\n#N/A\r\nTRUE", [[0, 1, None, 1]]),
        (BITS, "0\r\r\n1\r\r\n1\r\r\n0\r\r\n", [[0, 1, 1, 0]]),
        (BITS, '"","x"\n"1",0\n"2",NA\n"3",1\n', [[0, None, 1]]),
        (BITS, '"x"\n"1" 0\n"2" NA\n"3" 1\n', [[0, None, 1]]),
        (BITS, ",0\n0,1\n1,\n2,0\n", [[1, None, 0]]),
        (BITS, "0 1 1\n\n1 ?  0 1\n1", [[0, 1, 1], [1, None, 0, 1], [1]]),
        (BITS, "0;;1\n1;0;\n", [[0, None, 1], [1, 0]]),
        (BITS, "Birds\n0,1\n1,0", [[0, 1], [1, 0]]),
        (BITS, "0,1,1,0", [[0, 1, 1, 0]]),
        (BITS, "# two birds\n0110\n1.1\n", [[0, 1, 1, 0], [1, None, 1]]),
        (BITS, "ID,y\na,0\nb,1\n,\na,1\n", [[0, 1], [1]]),
        (BITS, "id,y1,y2\na,0,1\nb,1,1", [[0, 1], [1, 1]]),
        (BITS, "time,y\n1990,0\n1991,1\n1992,1", [[0, 1, 1]]),
        (VISITS, "A,B,C\n0,1,1\n1,,0", [[0, 1, 1], [1, None, 0]]),
        (WEATHER, "Sunny\nlight rain\nLIGHT RAIN\n", [["sunny", "light rain", "light rain"]]),
        (WEATHER, "light rain\nsunny\nsunny", [["light rain", "sunny", "sunny"]]),
        (WEATHER, "sunny, light rain\nlight rain,sunny", [["sunny", "light rain"], ["light rain", "sunny"]]),
        (DNA, ">one, long\nACG\nt\n\n>two\nGG\n", [list("ACGT"), list("GG")]),
        (WEATHER, "Log\nObservation\nsunny", [["sunny"]]),
        (REAL, "CO2\n1.5", [[1.5]]),
        (BITS, "x\n1\n0", [[1, 0]]),
        (DNA, "sequence\nACG\nTT", [list("ACG"), list("TT")]),
        (REAL, "weight\n1.5\nnan\n-2e1", [[1.5, NAN, -20]]),
        (REAL, "value\n1,5\n2\n-0,25", [[1.5, 2, -0.25]]),
        (REAL, "1.5 2 3\n4 5 6.5", [[1.5, 2, 3], [4, 5, 6.5]]),
        (REAL, "1.250\n2.000\n", [[1.25, 2]]),
        (REAL, "y10,y2,Notes\n1.5,2.5,late\n3,4", [[2.5, 1.5], [4, 3]]),
        (BITS, "1.000000000000000000e+00\n0.000000000000000000e+00", [[1, 0]]),
        (COUNTS, "count\n13\n14\n", [[13, 14]]),
        (PAIRS, "Survey;\nlevel;calls\n1,5;2\n;3\n0,5;", [[[1.5, 2], [NAN, 3], [0.5, NAN]]]),
        (PAIRS, "\t1.5\t2\n\t0.5\t3", [[[1.5, 2], [0.5, 3]]]),
    ],
)
def test_layouts(read, model, text, expected):
    data = read(model, text)
    np.testing.assert_equal([x if isinstance(x, list) else x.tolist() for x in data.sequences], expected)
    assert not data.options


def test_weights_cohorts_and_times(read):
    data = read(COHORTS, "Sequence;Cohort;Freq\n011;0;2,5\n10;1;7\n")
    assert (data.sequences, data.options) == ([[0, 1, 1], [1, 0]], {"weights": [2.5, 7], "cohorts": [0, 1]})
    assert str(data) == "Read 5 observations in 2 sequences, with weights and cohorts.\nTaken as a heading: line 1."
    data = read(RATES, "subject time state weight\n7 0 1 2\n7 0.5 0 2\n3 2 1 1")
    assert (data.sequences, data.weights) == ([[1, 0], [1]], [2, 1])
    assert [times.tolist() for times in data.times] == [[0, 0.5], [2]]


@pytest.mark.parametrize(
    ("model", "text", "cause", "options", "expected"),
    [
        (BITS, "0\n1\n\n1", "line 3 is blank", {"blank_lines": "split"}, [[0, 1], [1]]),
        (BITS, "0\n1\n\n1", "line 3 is blank", {"blank_lines": "missing"}, [[0, 1, None, 1]]),
        (BITS, "0\n1\n\n1", "line 3 is blank", {"blank_lines": "skip"}, [[0, 1, 1]]),
        (BITS, "smoker,ill\n0,1\n1,1", "one channel", {"columns": ["ILL"]}, [[1, 1]]),
        (COUNTS, "year,count\n1900,13\n1901,14", "one channel", {"columns": "count"}, [[13, 14]]),
        (COUNTS, "1,2\n3,4\n5,6", "no header", {"layout": "sequences"}, [[1, 2], [3, 4], [5, 6]]),
        (WEATHER, "sky\nsunny", "heading or a mistyped", {"columns": "sky"}, [["sunny"]]),
        (REAL, "1,5\n2,25", "decimal", {"layout": "observations"}, [[1.5, 2.25]]),
        (REAL, "id,weight\n1,70\n1,71", "no column left", {"columns": ["weight"]}, [[70, 71]]),
    ],
)
def test_what_is_ambiguous_is_refused_until_an_option_settles_it(read, model, text, cause, options, expected):
    with pytest.raises(hi.ModelError, match=cause):
        read(model, text)
    assert list(map(list, read(model, text, **options).sequences)) == expected


@pytest.mark.parametrize(
    ("model", "text", "cause"),
    [
        (BITS, "1\n2\n1", "line 2: '2' is not a symbol.*count from 1"),
        (BITS, "0\n1\n10\n1", "line 3: '10'"),
        (BITS, "0 1 1 20\n1 0 0 3", "need a header"),
        (BITS, "yes\nno", "does not begin with observations"),
        (BITS, "time,y\n0,0\n1,1\n3,1", "line 4: the times must be evenly spaced"),
        (BITS, "y,weight\n0,1\n1,2", "weight changes"),
        (BITS, "y1,y2,weight\n0,1,-1", "weight must be"),
        (VISITS, "h,freq\n110,2\n11,3", "leading zeros"),
        (WEATHER, "suny\nsunny", "line 1.*Did you mean 'sunny'"),
        *((BITS, f"{slip}\n1\n0", "line 1") for slip in ("O", "l", "q", "'1", "one", "missing", "x011", "0 1 x x")),
        *((REAL, f"level\n{slip}\n1.5", "line 2") for slip in ("l.5", "O.5", "lO", "$4", "n.a.", "q3")),
        *((WEATHER, f"{slip}\nsunny", "line 1") for slip in ("cloudy", "heavy snow", "s", "sunny fog hail")),
        *((DNA, f"{slip}\nA\nC", "line 1") for slip in ("N", "x", "ACXT")),
        (BITS, '0\n"1\n0', "line 2: a quotation mark"),
        (DNA, "ACGTXACGTACGT\nACGT", "line 1: 'X'"),
        (COUNTS, "1\n2.5", "line 2: '2.5' is not a count"),
        (COUNTS, "12\n2.000", "could be 2 or 2000"),
        (BITS, 'h,weight\n01,20\n11,"1,250"', "line 3: '1,250' could be 1.25 or 1250"),
        (REAL, "id,y\na,1.5\nTotal,1.5", "line 3 holds totals"),
        (REAL, "#DIV/0!\n1.5", "line 1"),
        (WEATHER, "state\n<b>sunny</b>&nbsp;\nsunny", "line 2"),
        (REAL, "1.5\ninf", "line 2"),
        (PAIRS, "1,2,3\n4,5,6", "2 channels"),
        (RATES, "time,y\n2,0\n1,1", "in order"),
        (COHORTS, "011\n10", "column headed cohort"),
        (COHORTS, "h,cohort\n011,1\n10,2", "from 0 to 1"),
    ],
)
def test_faults_are_named(read, model, text, cause):
    with pytest.raises(hi.ModelError, match=cause):
        read(model, text)
