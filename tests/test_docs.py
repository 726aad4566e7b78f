"""The examples run, and the reference is whole. Building the site checks the links between pages."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import certify
import solvers
from certify.generate.log_z.method import METHODS
from certify.generate.marginals.search import ROUTES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SOURCES = [path for package in ("certify", "solvers") for path in sorted(ROOT.glob(f"{package}/**/*.py"))]
API = "".join(path.read_text("utf-8") for path in sorted(ROOT.glob("docs/reference/api/*.md")))
DOCUMENTED = re.findall(r"^\.\. auto\w+:: ([\w.]+)", API, re.MULTILINE)


def holding(paths, marker):
    chosen = [path for path in paths if marker in path.read_text("utf-8")]
    return pytest.mark.parametrize("path", chosen, ids=lambda path: str(path.relative_to(ROOT)))


@holding(PAGES, "```python")
def test_page_examples(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), str(path), "exec"), {"__name__": "example"})


@holding(SOURCES, ">>> ")
def test_docstring_examples(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    assert doctest.testmod(import_module(name)).failed == 0


def public_objects(module):
    """What `__all__` lists or, without one, what the module defines; and the same of its public modules."""
    own = [name for name, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", own):
        if inspect.ismodule(item := getattr(module, name)):
            yield from public_objects(item)
        elif callable(item) and not name.startswith("_"):
            yield item


def test_each_public_call_and_its_result_is_on_an_api_page():
    documented = set(map(pkgutil.resolve_name, DOCUMENTED))
    public = {*public_objects(certify), *public_objects(solvers)}
    results = {item.__annotations__.get("return") for item in public if inspect.isfunction(item)}
    ours = {
        kind for kind in results if inspect.isclass(kind) and kind.__module__ not in ("builtins", "typing")
    }
    assert certify.log_z in public and certify.Ising in ours
    assert (public | ours) - documented == set()


def test_docstrings_describe_only_arguments_and_attributes_that_exist():
    for path in DOCUMENTED:
        item = pkgutil.resolve_name(path)
        if inspect.isclass(item):
            known = {*dir(item), *(name for base in item.__mro__ for name in inspect.get_annotations(base))}
        else:
            known = set()
        if inspect.isfunction(call := item.__init__ if inspect.isclass(item) else item):
            known |= set(inspect.signature(call).parameters)
        for section in re.findall(r"(?:Args|Attributes):\n((?: {4}.*\n?)+)", inspect.getdoc(item)):
            for names in re.findall(r"^ {4}(\S.*?):", section, re.MULTILINE):
                assert set(names.split(", ")) <= known, path


def test_each_method_and_route_is_in_the_reference():
    page = (ROOT / "docs/reference/methods.md").read_text("utf-8")
    for part, table in zip(page.split("## For marginals"), (METHODS, ROUTES), strict=True):
        assert set(re.findall(r"^\| `([\w-]+)` ", part, re.MULTILINE)) == set(table)
