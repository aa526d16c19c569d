from fractions import Fraction

import pytest

import hmmident as hi
from hmmident.io import read_matrices

TRANSITION, EMISSION, INITIAL = [[0.9, 0.1], [0.25, 0.75]], [[0.5, 0.5, 0], [0.125, 0.375, 0.5]], [0.2, 0.8]
CLEAN = {
    "transition": ",dry,wet\ndry,0.9,0.1\nwet,0.25,0.75",
    "emission": ",a,b,c\ndry,0.5,0.5,0\nwet,0.125,0.375,0.5",
    "initial": "dry,wet\n0.2,0.8",
}


@pytest.fixture
def read(tmp_path):
    def read(convention="row", **texts):
        for name, text in (CLEAN | texts).items():
            (tmp_path / name).write_bytes(text.encode())
        return read_matrices(*(tmp_path / name for name in CLEAN), convention=convention)

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("transition", "0.9,0.1\n0.25,0.75\n"),
        ("transition", "0,9 0,1\n0,25 0,75\n"),
        ("transition", "  9.0e-01   1.0e-01\n  2.5e-01   7.5e-01\n"),
        (
            "transition",
            "\ufeffsep=;\r\nWeather, 2020;;\r\n;;\r\n;dry;wet\r\ndry;0,9;0,1\r\n\r\nwet;0,25;0,75\r\n;;\r\n",
        ),
        ("transition", '"","dry","wet"\n"dry",0.9,0.1\n"wet",0.25,0.75\n'),
        ("transition", '"dry" "wet"\n"dry" 0.9 0.1\n"wet" 0.25 0.75\n'),
        ("transition", '"","V1","V2"\n"1",0.9,0.1\n"2",0.25,0.75\n'),
        ("transition", ",0,1\n0,0.9,0.1\n1,0.25,0.75\n"),
        ("transition", "0,1\n0.9,0.1\n0.25,0.75\n"),
        ("transition", "state,1,2\n1,0.9,0.1\n2,0.25,0.75\n"),
        ("transition", "from\\to\tWET\tDry\ndry\t10%\t90%\nwet\t3/4\t1/4\n"),
        ("transition", "# moves\n,,dry,wet,\n,dry,0.9,0.1,\n,wet,0.25,0.75,\n"),
        ("transition", "dry,0.9,0.1\nwet,0.25,0.75"),
        ("transition", "dry,wet\n0.9,0.1\n0.25,0.75"),
        ("emission", "state,a,b,c\nWet,0.125,0.375,0.5\nDry,0.5,0.5,0"),
        ("emission", "wet,0.125,0.375,0.5\ndry,0.5,0.5,0"),
        ("emission", "a,b,state,c,Remarks\n0.125,0.375,wet,0.5,checked\n0.5,0.5,dry,0"),
        ("emission", "0.5,0.5,0\n0.125,0.375,0.5"),
        ("emission", '"","V1","V2","V3"\n"1",0.5,0.5,0\n"2",0.125,0.375,0.5'),
        ("emission", "1,2,3\n0.5,0.5,0\n0.125,0.375,0.5"),
        ("emission", "1,0.5,0.5,0\n2,0.125,0.375,0.5"),
        ("initial", "0.2\n0.8"),
        ("initial", "0,2\n0,8"),
        ("initial", "0.2;0.8"),
        ("initial", "start,0.2,0.8"),
        ("initial", "wet,dry\n0.8,0.2"),
        ("initial", "wet,0.8\ndry,0.2"),
        ("initial", "state,p\nwet,0.8\ndry,0.2"),
        ("initial", '"","x"\n"wet",0.8\n"dry",0.2'),
        ("initial", '"x"\n"wet" 0.8\n"dry" 0.2'),
        ("initial", "x\n0.2\n0.8"),
        ("initial", ",0\n0,0.2\n1,0.8"),
    ],
)
def test_tables_as_people_save_them(read, name, text):
    model, expected = read(**{name: text}), hi.HMM(TRANSITION, EMISSION, INITIAL)
    assert model.exact and model.states == ("dry", "wet")
    for part in CLEAN:
        assert getattr(model, part).tolist() == getattr(expected, part).tolist()


def test_labels_and_parameters_are_told_apart(read):
    model = read(transition="1-p,p\np,1-p", emission="a,*\nb,*", initial="*,*")
    assert (model.states, model.symbols, model.parameters) == (None, None, ("initial[0]", "p", "a", "b"))
    model = read(transition="dry,*,*\nwet,q,1-q", emission="x,y\n*,*\n0,1")
    assert (model.states, model.symbols) == (("dry", "wet"), ("x", "y"))


def test_rows_of_zeros_and_ones_are_not_labels(read):
    model = read(transition="0,1\n1,0", emission="0,1\n1,0", initial="0\n1")
    assert model.probability([0, 1, 0]) == 1


def test_numbered_states_line_up(read):
    model = read(transition=",1,2\n1,0.9,0.1\n2,0.25,0.75", emission=",1,2\n2,0,1\n1,1,0", initial="2,1\n0.8,0.2")
    assert model.symbols == (1, 2) and model.probability([1]) == Fraction(1, 5)


def test_the_column_convention(read):
    model = read("column", transition="0.9,0.25\n0.1,0.75", emission=",dry,wet\na,0.5,0.125\nb,0.5,0.375\nc,0,0.5")
    assert model == read()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("transition", "", "empty"),
        ("transition", "0.9,0.1\n0.25,0.5,0.25", "line 1 has 2 cells"),
        ("transition", "1,0,0\n0.5,,0.5\n0,0,1", "line 2: a cell is empty"),
        ("transition", "0.5,0.5,0\n0.125,0.375,0.5", "must be square"),
        ("transition", ",dry,dry\ndry,0.9,0.1\ndry,0.25,0.75", "more than once"),
        ("transition", "0.9,0.25\n0.1,0.75", "columns sum to 1"),
        ("transition", '"0.9,0.1\n0.25,0.75', "quotation mark"),
        ("emission", ",a,b\ndry,1,0\nwett,0,1", "Did you mean 'wet'"),
        ("emission", "0.5,0.125\n0.5,0.375\n0,0.5", "transpose"),
        ("emission", "0.5,0.6\n0.5,0.5", "sums to 1.1"),
        ("emission", "1,0.5,0.6\n2,0.5,0.5", "sums to"),
        ("initial", "0.2,0.3,0.5", "one row or one column of 2"),
        ("initial", "0.2,0.8\n0.5,0.5", "one row or one column of 2"),
    ],
)
def test_faults_are_named(read, name, text, cause):
    with pytest.raises(hi.ModelError, match=cause):
        read(**{name: text})
