"""The commands' arguments and help."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from hmmident import __version__

_STATUSES = "Exit status: 0 yes or done, 1 no, 2 bad input, 3 numerically undecided."
_MODEL = "a model file: .json, .npz, .mat, PRISM .tra or ChromHMM"


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 on")
    return int(text)


_OPTIONS: dict[str, dict[str, Any]] = {
    "--set": {
        "action": "append",
        "type": _assignment,
        "default": [],
        "metavar": "NAME=VALUE",
        "help": "give a parameter a value; may be repeated",
    },
    "--tolerance": {"type": float, "metavar": "T", "help": "use floating point, and count entries within T as equal"},
    "--time-limit": {"type": float, "default": 10.0, "metavar": "SECONDS", "help": "for symbolic work (default: 10)"},
    "--known-initial": {"action": "store_true", "help": "the initial law is known, not estimated"},
    "--zeros": {"choices": ["structural", "estimated"], "default": "structural", "help": "what zeros in the model are"},
    "--samples": {"type": float, "metavar": "N", "help": "add the standard errors to expect from N observations"},
    "--length": {"type": _natural, "metavar": "N", "help": "with --samples: count sequences of N symbols each"},
    "--plot": {"metavar": "FILE", "help": "draw the result to a .png, .svg or .pdf file"},
    "--starts": {"type": _natural, "metavar": "N", "help": "how many starting points to try"},
    "--layout": {"choices": ["observations", "sequences"], "help": "what one line of DATA holds"},
    "--columns": {"type": lambda text: text.split(","), "metavar": "A,B", "help": "the columns of DATA to use"},
    "--blank-lines": {"choices": ["split", "missing", "skip"], "help": "what a blank line in DATA means"},
    "--seed": {"type": _natural, "default": 0, "help": "for random draws (default: 0)"},
    "--json": {"action": "store_true", "help": "print the result as JSON"},
}


def _add_model(command: ArgumentParser) -> None:
    command.add_argument("model", nargs="?", metavar="MODEL", help=_MODEL)
    matrices = command.add_argument_group("in place of MODEL, matrices as CSV or TSV")
    matrices.add_argument("--transition", metavar="FILE")
    matrices.add_argument("--emission", metavar="FILE")
    matrices.add_argument("--initial", metavar="FILE", help='a row, or "stationary"')
    matrices.add_argument("--convention", choices=["row", "column"], help="which of them sum to 1 (default: row)")


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="hmmident", description="What the data can tell about a hidden Markov model.", epilog=_STATUSES
    )
    root.add_argument("--version", action="version", version=f"hmmident {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(
        name: str, summary: str, options: list[str], *, pair: tuple[str, ...] = (), output: str = ""
    ) -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, epilog=_STATUSES)
        for place, shown in zip(("model", "other"), pair, strict=False):
            command.add_argument(place, metavar=shown, help=_MODEL)
        if not pair:
            _add_model(command)
        if output:
            command.add_argument("-o", "--output", metavar="OUT", help=f"write {output} to this model file")
        for option in (*options, "--set", "--seed", "--json"):
            command.add_argument(option, **_OPTIONS[option])
        return command

    add(
        "check",
        "Which parameters can be learnt, and are all states needed?",
        ["--known-initial", "--zeros", "--samples", "--length", "--plot"],
    )
    add("compare", "Are two models the same process?", ["--tolerance", "--time-limit"], pair=("A", "B"))
    add(
        "minimize",
        "Drop and merge redundant states.",
        ["--tolerance", "--time-limit", "--plot"],
        output="the smaller model",
    )
    add(
        "align",
        "Put a model's states in the order of a reference.",
        [],
        pair=("MODEL", "REFERENCE"),
        output="the result",
    )
    add("design", "Find parameters without redundancy.", [], output="the exponential family")
    fitting = ["--starts", "--known-initial", "--layout", "--columns", "--blank-lines", "--plot"]
    fit = add("fit", "Estimate a model or a family by maximum likelihood.", fitting, output="the fitted model")
    fit.add_argument("data", metavar="DATA", help="a file of sequences")
    return root
