"""The site, for Sphinx: sphinx-build -W -c docs/site . site

Its source folder is the whole project, so that one relative link works both there and on the site.
"""

import re
import shutil
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

from certify.present.cli.main import application

project = "certify"
root_doc = "README"
include_patterns = ["*.md", "docs/**", "notebooks/*.md"]
exclude_patterns = [".*", "docs/site"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 3
smartquotes = False  # They would turn the dashes of an option into one.
default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {"undoc-members": True}  # Of those that a page lists.
autodoc_preserve_defaults = True
# One entry may describe several names, which this style allows.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_numpy_docstring = napoleon_use_param = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "certify"
html_static_path = ["static"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False

_CONTENTS = Path(__file__).with_name("contents.md")
_OPTIONS_GO_HERE = "<!-- The site adds each command's options here. -->"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _complete_page)
    app.connect("autodoc-process-docstring", _adapt_docstring, priority=400)  # Before Napoleon.
    app.connect("build-finished", _write_index)


def _complete_page(app: Sphinx, name: str, source: list[str]) -> None:
    if name == root_doc:
        source[0] += "\n" + _CONTENTS.read_text("utf-8")
    elif name.startswith("docs/") and name.endswith("/README"):
        # The menu has the folder's pages in the order of their first links here.
        pages = dict.fromkeys(re.findall(r"\]\(([\w-]+)\.md", source[0]))
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", "", *pages, "```"])
    if _OPTIONS_GO_HERE in source[0]:
        source[0] = source[0].replace(_OPTIONS_GO_HERE, _commands())


def _adapt_docstring(app: Sphinx, what: str, name: str, item: Any, options: Any, lines: list[str]) -> None:
    """Link the pages that it names, and keep reStructuredText from taking |J| for a substitution."""
    if what == "property" and lines:
        lines[0] = ": " + lines[0]  # Napoleon takes what stands before the first colon for a type.
    for number, line in enumerate(lines):
        if ">>> " not in line:
            line = re.sub(r"(`[^`]*`)|\|", lambda match: match[1] or r"\|", line)
            lines[number] = re.sub(r"\b(docs/[\w/-]+)\.md", r":doc:`/\1`", line)


def _write_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def _commands() -> str:
    """What `--help` says, with the options that all commands have listed once."""
    commands = application().commands
    rows = {name: list(map(_row, command.params)) for name, command in commands.items()}
    shared = [row for row in rows["bounds"] if all(row in others for others in rows.values())]
    sections = [_section("Every command", "These say how a model is read and the answer printed.", shared)]
    for name, command in commands.items():
        sections.append(_section(f"certify {name}", command.help, [r for r in rows[name] if r not in shared]))
    return "\n\n".join(sections)


def _row(parameter: Any) -> str:
    is_option = parameter.param_type_name == "option"
    if is_option:
        usage = f"{', '.join([*parameter.opts, *parameter.secondary_opts])} {parameter.metavar or ''}".strip()
    else:
        usage = parameter.metavar or parameter.name.upper()
    default = parameter.default if type(parameter.default) in (int, float, str) else ""
    cells = f"`{usage}`", str(default), parameter.help or ""
    return "|".join(["", *(cell.replace("|", r"\|") for cell in cells), ""])


def _section(title: str, summary: str, rows: list[str]) -> str:
    return "\n".join([f"## {title}", "", summary, "", "| | default | meaning |", "|---|---|---|", *rows])
