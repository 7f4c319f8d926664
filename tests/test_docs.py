"""Every example in the manual and the docstrings runs, and prints what it says."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

import gdcore
from gdcore._cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "gdcore/data", tmp_path / "gdcore/data")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link

    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(code, names)
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert (
                doctest.DocTestRunner(optionflags=FLAGS).run(example, clear_globs=False).failed == 0
            )
            names = example.globs
        elif language == "console":
            for command, shown in re.findall(r"^\$ gdcore (.*)\n((?:(?!\$).*\n)*)", code, re.M):
                capsys.readouterr()
                assert main(shlex.split(command)) == 0
                printed = capsys.readouterr().out
                assert not shown or doctest.OutputChecker().check_output(shown, printed, FLAGS), (
                    printed
                )
        elif language == "cython":
            assert code in (ROOT / "tests/consumer/consumer.pyx").read_text()
    pyplot.close("all")


def test_docstrings():
    found = pkgutil.walk_packages(gdcore.__path__, "gdcore.")
    modules = [importlib.import_module(m.name) for m in found if m.name != "gdcore.__main__"]
    results = [doctest.testmod(module, optionflags=FLAGS) for module in modules]
    assert sum(result.attempted for result in results) >= 5
    assert not any(result.failed for result in results)


def test_the_reference_page_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [
        name for name in gdcore.__all__ if f"`{name}" not in text and f".{name}`" not in text
    ] == []
