"""The options that say how a model file is read. Every command shares them."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import click

import solvers
from certify.present.cli.parameters import Option

if TYPE_CHECKING:
    from solvers.models import Model


def _beta(text: str) -> float:
    """A decimal that `float` would turn into 0, inf or a few bits is refused."""
    from solvers.formats.tokens import number

    value = number(str(text).encode(errors="replace"))
    if value != 0 and not sys.float_info.min <= abs(value) <= sys.float_info.max:
        raise click.BadParameter(f"{text!r} is not a number within the range of float64")
    return value


def _option(metavar: str, text: str, **more: Any) -> Any:
    return Option(metavar=metavar, help=text, section="How the model is read", show_default=False, **more)


@dataclass(frozen=True)
class Reading:
    """Each field is a command-line option and a keyword of `certify.read`."""

    evidence: Annotated[Path | None, _option("FILE", "Observed states: UAI, or lines `name = state`.")] = None
    convention: Annotated[
        str | None, _option("NAME", "For edge lists and matrices: ising, energy, binary or qubo.")
    ] = None
    pairs: Annotated[str | None, _option("once|twice", "How often each pair counts; qubo needs it.")] = None
    beta: Annotated[
        float, _option("B", "Inverse temperature; multiplies the whole log weight.", parser=_beta)
    ] = 1.0
    fields: Annotated[Path | None, _option("FILE", "Fields or thresholds, one a variable.")] = None
    repeats: Annotated[
        str | None, _option("same|sum", "Whether two entries for one pair say the same thing or add up.")
    ] = None
    first_index: Annotated[int | None, _option("0|1", "The id of an edge list's first variable.")] = None
    decimal: Annotated[str | None, _option("point|comma", "The decimal mark, where it is in doubt.")] = None
    file_format: Annotated[
        str | None,
        _option(
            "NAME",
            "If the contents do not tell: uai, lg, fg, bif, cnf, wcnf, wcsp, npz, npy, edges, matrix, mtx "
            "or qubo.",
        ),
    ] = None
    table_order: Annotated[
        str | None, _option("NAME", "Who wrote a UAI file's tables: standard, pgmpy or pyagrum.")
    ] = None
    miscounts: Annotated[
        str | None, _option("allow", "Read a UAI, BIF or CNF file that disagrees with its own counts.")
    ] = None
    diagonal: Annotated[
        str | None, _option("fields|ignore", "Whether a diagonal of ones, or a graph's loops, are fields.")
    ] = None
    order: Annotated[
        str | None, _option("listed|sorted", "The variables' order, for numbers that do not name them.")
    ] = None
    first_row: Annotated[
        str | None, _option("heading|data|count", "What a first row of numbers is, where it is in doubt.")
    ] = None
    comments: Annotated[str | None, _option("skip|data", "What rows that start with # or % are.")] = None
    extras: Annotated[
        str | None, _option("apply|ignore", "A qubo file's scale and offset; an .npz file's other arrays.")
    ] = None
    evidence_format: Annotated[
        str | None, _option("uai|pairs|headed", "The layout of the evidence, where it is in doubt.")
    ] = None

    @property
    def files(self) -> list[Path | None]:
        """What is read beside the model, which no output may replace."""
        return [self.evidence, self.fields]

    def read(self, path: Path) -> "Model":
        return solvers.read(path, **asdict(self))
