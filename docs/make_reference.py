"""Write reference.md from the package's signatures and docstrings: ``python docs/make_reference.py``."""

import dataclasses
import inspect
import re
from pathlib import Path

import hmmident
from hmmident.results import Result

INTRODUCTION = """# API reference

Every public name, with its signature. `help()` on a name, or on what it returns, has the full text and an example.
This page is written by `python docs/make_reference.py`.

Every analysis takes a model, a path to a model file, or [another tool's object](other-tools.md). Results are frozen
dataclasses that print as a report, render in Jupyter, and have `to_dict()`. An undecided verdict or rank is `None`.
`rng` is a seed or a NumPy generator.
"""


def summary(thing):
    paragraph = (inspect.getdoc(thing) or "").split("\n\n")[0]
    return " ".join(paragraph.split()).replace("``", "`")


def signature(name, thing):
    found = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"]
    text = str(found.replace(parameters=bare, return_annotation=found.empty))
    return name + re.sub(r"<[^<>]*>", "...", text)


def members(cls):
    names = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    owners = [base for base in cls.__mro__ if base.__module__.startswith("hmmident") and base is not Result]
    for owner in owners:
        names += [*vars(owner), *vars(owner).get("__annotations__", ())]
    public = [name for name in dict.fromkeys(names) if not name.startswith("_") and name not in ("report", "to_dict")]
    return ", ".join(f"`{name}{'()' * callable(getattr(cls, name, None))}`" for name in public)


def entry(name, thing, siblings):
    if inspect.ismodule(thing):
        listed = ", ".join(f"`{each}`" for each in public_names(thing))
        return f"- `{name}`: {summary(thing)} It has {listed}."
    if inspect.isclass(thing):
        built = "__init__" in vars(thing) and not issubclass(thing, Result | Exception)
        head, held = signature(name, thing) if built else name, members(thing)
        return f"- `{head}`: {summary(thing)}" + (f"\n  Members: {held}." if held else "")
    returned = inspect.signature(thing).return_annotation
    is_ours = inspect.isclass(returned) and returned.__module__.startswith("hmmident")
    is_listed = is_ours and returned.__name__ in siblings
    tail = f"\n  The result has {members(returned)}." if is_ours and not is_listed else ""
    return f"- `{signature(name, thing)}`: {summary(thing)}{tail}"


def public_names(module):
    own = [name for name, thing in vars(module).items() if getattr(thing, "__module__", None) == module.__name__]
    return getattr(module, "__all__", [name for name in own if not name.startswith("_")])


def section(module):
    things = {name: getattr(module, name) for name in sorted(public_names(module), key=str.swapcase)}
    inner = {name: thing for name, thing in things.items() if inspect.ismodule(thing) and module is hmmident}
    entries = [entry(name, thing, {*things, *hmmident.__all__}) for name, thing in things.items() if name not in inner]
    yield f"## `{module.__name__}`\n\n{summary(module)}\n\n" + "\n".join(entries) + "\n"
    for thing in inner.values():
        yield from section(thing)


def page():
    return "\n".join([INTRODUCTION, *section(hmmident)])


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), "utf-8")
