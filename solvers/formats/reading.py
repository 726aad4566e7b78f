"""`read`: tell the format, read it, and apply the fields, the convention, β and the evidence."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from solvers.errors import InputError
from solvers.formats import bif, cnf, edge_list, libdai, matrix, npy, npz, uai, wcsp
from solvers.formats.evidence import observed
from solvers.formats.fields import Fields, read_fields, with_fields, with_isolated
from solvers.formats.files import FilePath, about, as_text, extension, read_bytes
from solvers.formats.foreign import refuse_foreign
from solvers.formats.labels import are_sorted, natural_key
from solvers.formats.options import Options, checked_option
from solvers.formats.weights import Weights, energy_of, interpreted
from solvers.models import Ising, Model, scaled
from solvers.models.base import Origin, fields_note
from solvers.models.names import by_position
from solvers.models.transforms import SameModel

_GAP = rb"(?:\s|#[^\n]*+)*+"
_DIMACS_GAP = rb"(?:\s|[c#%][^\n]*+)*+"
_OPENINGS = {
    "mtx": rb"\s*+%%?MatrixMarket",
    "uai": _GAP + rb"(?:MARKOV|BAYES)(?:" + _GAP + rb"\Z|\s" + _GAP + rb"[-+0-9])",
    "qubo": _DIMACS_GAP + rb"p[ \t]+qubo\s",
    "cnf": _DIMACS_GAP + rb"p[ \t]+cnf\s",
    "wcnf": _DIMACS_GAP + rb"(?:p[ \t]+wcnf\s|h(?:[ \t]++-?[1-9][0-9]*+){2,}+[ \t]++0\s)",
    "bif": rb"(?:\s|//[^\n]*+|/\*(?s:.*?)\*/)*+(?:network|variable)\s[^{\n]*+\s*+\{",
    "wcsp": rb"\s*+[a-z/][^\s,;]*+(?: ++[0-9]++){4} *+\n[0-9 ]++\n",
    "fg": _GAP + rb"[0-9]++[ \t]*+(?:#[^\n]*+)?\n" + _GAP + rb"[0-9]++[ \t]*+(?:#[^\n]*+)?\n",
}
_EXTENSIONS = {f".{name}": name for name in ("uai", "lg", "fg", "bif", "cnf", "wcnf", "wcsp")}


def read(
    path: FilePath,
    *,
    evidence: FilePath | Mapping[Any, Any] | None = None,
    convention: str | None = None,
    beta: float = 1.0,
    fields: Any = None,
    pairs: str | None = None,
    repeats: str | None = None,
    first_index: int | None = None,
    decimal: str | None = None,
    file_format: str | None = None,
    table_order: str | None = None,
    miscounts: str | None = None,
    diagonal: str | None = None,
    order: str | None = None,
    first_row: str | None = None,
    comments: str | None = None,
    extras: str | None = None,
    evidence_format: str | None = None,
) -> Model:
    """Read a model file, which may be compressed. docs/reference/formats.md describes the formats.

    Every rounding on the way is added to `model.slack`, and `model.reading` says how the file was
    understood. A file that is malformed, or that could mean two things, raises `InputError`.

    An option that contradicts the format, such as a convention for a UAI file, is refused.

    Args:
        evidence: an evidence file, or `{variable: state}` with indices or names.
        convention: what an edge list or matrix means: "ising", "energy", "binary" or "qubo".
        beta: multiplies the whole log weight.
        fields: in the convention of the couplings: a file or an array with one for each variable, one number
            for all, or a mapping or Series by label, with 0 for the rest.
        pairs: whether each pair counts "once" or "twice". The qubo convention needs it.
        repeats: whether two entries for one pair say the "same" thing, or are to be added ("sum").
        first_index: whether an edge list numbers its variables from 0 or from 1.
        decimal: the decimal mark of delimited text, "point" or "comma".
        file_format: the name of a format, where the contents do not tell.
        table_order: who wrote a UAI file's tables: "standard", "pgmpy" or "pyagrum".
        miscounts: "allow" reads a UAI, BIF or CNF file that disagrees with its own counts.
        diagonal: whether entries w_ii are "fields", or are to be left out ("ignore").
        order: whether numbers without labels follow the variables as "listed", or "sorted" by name.
        first_row: whether a doubtful first row is a "heading", "data", or the "count" of variables.
        comments: whether to "skip" rows that start with # or %, or to take them as "data".
        extras: whether to "apply" or "ignore" a qubo file's scale and offset; "ignore" also stray arrays.
        evidence_format: "uai", "pairs" of a variable and its state, or such pairs below a row ("headed").
    """
    meaning = {"pairs": pairs, "repeats": repeats, "diagonal": diagonal, "order": order, "extras": extras}
    layout = {"decimal": decimal, "first_row": first_row, "comments": comments}
    options = Options.of(convention, first_index, evidence_format=evidence_format, **meaning, **layout)
    options = replace(
        options,
        table_order=checked_option(table_order, "table_order"),
        miscounts=checked_option(miscounts, "miscounts"),
    )
    asked = {"evidence": evidence, **vars(options), "beta": beta, "fields": fields}
    file_format = checked_option(file_format, "file_format")
    given_fields = None if fields is None else read_fields(fields, options)
    with about(path):
        parsed, options = _parsed(read_bytes(path), extension(path), file_format, options, given_fields)
        model = _model(parsed, options, given_fields)
    model = at_beta(model, beta)  # type: ignore[type-var]
    if evidence is not None:
        model = observed(model, evidence, options)
    return model.with_origin(Origin(os.fspath(path), asked | {"file_format": file_format}))


def at_beta(model: SameModel, beta: float) -> SameModel:
    """The model at this inverse temperature, with a note of it in the reading."""
    model = scaled(model, beta)
    return model if beta == 1 else model.described(f"β = {beta}")


def _text_format(text: bytes, suffix: str) -> str | None:
    """The contents decide, except that only its name tells LG from UAI. None is an edge list or a matrix."""
    for name, opening in _OPENINGS.items():
        if re.match(opening, text, re.IGNORECASE):
            return "lg" if name == "uai" and suffix == ".lg" else name
    return _EXTENSIONS.get(suffix)


def _parsed(
    data: bytes, suffix: str, file_format: str | None, options: Options, fields: Fields | None
) -> tuple[Model | Weights, Options]:
    """What the file holds, and the options with whatever its format fixes."""
    if file_format is None:
        refuse_foreign(data)
    if file_format == "npz" or data.startswith(npy.ARCHIVE_MAGIC):
        return npz.read(data, options), options
    if file_format == "npy" or data.startswith(npy.ARRAY_MAGIC):
        return matrix.from_array(npy.load_array(data)), options
    text = as_text(data)
    miscounts = options.miscounts == "allow"
    match file_format := file_format or _text_format(text, suffix):
        case "uai" | "lg":
            model = uai.read(text, file_format == "lg", options.table_order, miscounts)
            return model, replace(options, table_order=None)
        case "cnf" | "wcnf":
            return cnf.read(text, miscounts, costs=file_format == "wcnf"), options
        case "wcsp":
            energy = options.convention == "energy"
            return wcsp.read(text, energy), replace(options, convention=None) if energy else options
        case "fg":
            return libdai.read(text), options
        case "bif":
            return bif.read(text, miscounts), options
        case "qubo":
            return matrix.from_qubo(text, options), options.fixed_by(
                "`p qubo`", convention="qubo", pairs="once", first_index=0
            )
        case "mtx":
            return matrix.from_matrix_market(text, options), options.fixed_by("Matrix Market", first_index=1)
    sheet = edge_list.sheet_of(text, options)
    if file_format == "edges" or (file_format != "matrix" and edge_list.is_edge_list(sheet)):
        return edge_list.read(sheet, options, fields.variable_count if fields else None), options
    return matrix.from_sheet(sheet, (fields.names or ()) if fields else (), options), options


def model_of(weights: Weights, options: Options, fields: Fields | None) -> Model:
    """The model that entries and fields stand for, at β = 1."""
    weights = with_isolated(weights, fields) if fields else weights
    notes, order = [weights.kind, *weights.notes], options.order
    if order == "sorted":
        weights, order = (
            weights.among(sorted(weights.names, key=natural_key)) if weights.names else weights,
            None,
        )
        notes.append("variables sorted by name")
    elif weights.unordered:
        order = order or (None if are_sorted(weights.labels) else "open")
        notes.append("variables in order of first mention")
    if options.diagonal == "ignore":
        notes.append("diagonal ignored")
    energy, never = energy_of(weights, options), []
    energy = energy.described(*notes, fields_note(energy.h), variable_names=weights.names, order=order)
    stored = None if weights.fields is None else read_fields(weights.fields, options)
    for more in filter(None, [stored, fields]):
        energy, held = with_fields(energy, more, options)
        never += [(variable, 0) for variable in held.tolist()]
    model = interpreted(energy, options)
    return model.given(by_position(never)) if never else model


def _model(parsed: Model | Weights, options: Options, fields: Fields | None) -> Model:
    options.fixed_by("a format other than UAI", table_order=None)
    if isinstance(parsed, Weights):
        return model_of(parsed, options, fields)
    options.fixed_by("this format", order="listed", diagonal="fields")
    parsed = parsed.described(order="listed") if options.order else parsed
    if isinstance(parsed, Ising):
        options.fixed_by("an .npz Ising model", convention="ising", pairs="once", repeats=None, first_index=0)
        return with_fields(parsed, fields, options)[0] if fields else parsed
    options.fixed_by("a factor graph", convention=None, pairs=None, repeats=None, first_index=None)
    if fields:
        raise InputError("--fields does not apply: a factor graph holds its own tables")
    return parsed
