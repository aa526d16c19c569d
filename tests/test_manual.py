"""Every example, and every Python and console block of the manual, runs as shown."""

import doctest
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import hmmident
from hmmident.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


def run_console(block, capsys):
    for command, wanted in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        program, *arguments = shlex.split(command, comments=True)
        capsys.readouterr()
        assert program == "hmmident" and main(arguments) in (0, 1)
        got = capsys.readouterr().out
        assert not wanted.strip() or doctest.OutputChecker().check_output(wanted, got, FLAGS), got


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page, capsys):
    namespace = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "console":
            run_console(block, capsys)
        elif ">>>" in block:
            example = doctest.DocTestParser().get_doctest(block, namespace, page.name, str(page), 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(example, clear_globs=False).failed
            namespace = example.globs
        else:
            exec(compile(block, str(page), "exec"), namespace)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+\.\w+)[)#]", page.read_text("utf-8"))]
    assert links and not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


def test_the_reference_is_up_to_date():
    written = runpy.run_path(str(ROOT / "docs/make_reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == written, "run python docs/make_reference.py"


def test_type_checkers_see_every_public_name():
    source = Path(hmmident.__file__).read_text("utf-8")
    assert set(re.findall(r"(\w+) as \1", source)) == set(hmmident._HOMES)
