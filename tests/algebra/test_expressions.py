import pickle
from fractions import Fraction

import pytest
import sympy

from hmmident import ModelError
from hmmident.algebra.expressions import FLOATS
from hmmident.algebra.parser import parse

a, b = sympy.symbols("a b")
TABLE = {
    "1-a^2": 1 - a**2,
    "-a**2": -(a**2),
    "2^-1*a": a / 2,
    "a/b/2": a / b / 2,
    "a-(b-1)": a - b + 1,
    "0.1*a - 1e-3": a / 10 - sympy.Rational(1, 1000),
    "a^2^3": a**8,
    "b*(1/a)^2": b / a**2,
    "-1/(a*b)": -1 / (a * b),
    "a*(1/2)*-b": -a * b / 2,
    "sqrt(a)*log(b) + exp(-a)": sympy.sqrt(a) * sympy.log(b) + sympy.exp(-a),
    "expit(a + 2*b)": 1 / (1 + sympy.exp(-a - 2 * b)),
    "a^b": a**b,
    "a^1.5": a ** sympy.Rational(3, 2),
}


@pytest.mark.parametrize("text", TABLE)
def test_values_and_derivatives_agree_with_sympy(text):
    point, wanted = {"a": 0.3, "b": 0.7}, TABLE[text]
    expression = parse(text)
    for form in (expression, parse(str(expression)), parse(wanted), pickle.loads(pickle.dumps(expression))):
        assert form.evaluate(point, FLOATS) == pytest.approx(float(wanted.subs(point)))
        assert float(form.to_sympy().subs(point)) == pytest.approx(float(wanted.subs(point)))
    for name, derivative in expression.gradient().items():
        assert derivative.evaluate(point, FLOATS) == pytest.approx(float(wanted.diff(name).subs(point)))


def test_names_that_python_or_sympy_reserve_are_ordinary():
    expression = parse("lambda + gamma*S - E/I + transition[0, 1] + emission[1].mean")
    assert expression.names == ("lambda", "gamma", "S", "E", "I", "transition[0,1]", "emission[1].mean")
    assert parse("sqrt(9/4)").constant == Fraction(3, 2)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "len('a')",
        "__import__(a)",
        "1/0",
        "2a",
        "a +",
        "9^9^9",
        "((a^99)^99)^99",
        "1e999999",
        "(" * 99 + "a",
        "0^-1",
    ],
)
def test_bad_text_is_refused(text):
    with pytest.raises(ModelError, match="cannot be read"):
        parse(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [("-x^2", -9), ("x^-2", "1/9"), ("x^2^3", 6561), ("x/2/3", "1/2"), ("x - -1 - +2", 2), ("1e-1*x+.5", "4/5")],
)
def test_precedence_is_that_of_arithmetic(text, value):
    assert parse(text).evaluate({"x": Fraction(3)}) == Fraction(value)
