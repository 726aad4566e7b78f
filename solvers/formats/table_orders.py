"""UAI files whose tables are not in the standard order, and how to know them.

pgmpy's BAYES tables run through the scope backwards, so that the child is slowest. In pyAgrum's the child is
fastest and the first parent next. pyAgrum's MARKOV tables follow a list in a comment, first variable fastest.
Each is the standard order of another scope, so only the scopes are changed.
"""

import re

import numpy as np

from solvers.errors import InputError
from solvers.formats.potentials import Scopes, conditional_sums
from solvers.formats.tokens import spans
from solvers.models import FactorGraph
from solvers.numerics.arrays import offsets_of

# Rows that are this near to summing to 1 may be rounded probabilities, and errors this near are alike.
_ROUNDED, _ALIKE = 0.05, 1e-6
# pyAgrum ends each BAYES scope with three spaces and the child's name. An editor may change the spaces.
_CHILD_COMMENT = re.compile(rb"#(?:(?<=[0-9]   #) |[ \t]*+[^\s(]++[ \t]*+\n)")
_SCOPE_COMMENT = re.compile(rb"#[ \t]*+\{([0-9, \t]*+)\}")


def reordered(scopes: Scopes, order: str | None, bayes: bool, text: bytes) -> Scopes:
    """The scopes for which the tables of this writer are in the standard order."""
    if order in (None, "standard") or (order == "pgmpy" and not bayes):
        return scopes
    offsets = offsets_of(scopes.arities)
    if bayes:
        turned, places = np.maximum(scopes.arities - (order == "pyagrum"), 0), np.arange(offsets[-1])
        places[spans(offsets[:-1], turned)] = spans(offsets[:-1] + turned - 1, turned, -1)
        return scopes._replace(variables=scopes.variables[places])
    listed = [re.findall(rb"[0-9]{1,18}", found)[::-1] for found in _SCOPE_COMMENT.findall(text)]
    meant = [list(map(int, scope)) for scope in listed]
    if list(map(sorted, meant)) != [sorted(own) for own in np.split(scopes.variables, offsets[1:-1])]:
        raise InputError(
            "pyAgrum lists each table's variables in a comment, but these comments do not match the scopes; "
            "give --table-order standard if the last variable of each scope changes fastest"
        )
    return scopes._replace(variables=np.array([variable for scope in meant for variable in scope], np.int64))


def require_standard_order(model: FactorGraph, scopes: Scopes, bayes: bool, text: bytes) -> None:
    """Refuse a file with the marks of another writer, if that writer would mean another model."""
    marks = {}
    if 0 < model.factor_count <= len((_CHILD_COMMENT if bayes else _SCOPE_COMMENT).findall(text)):
        marks["pyagrum"] = "the comments are like those of pyAgrum"
    if bayes and model.factor_count and scopes.arities.all() and _is_like_pgmpy(model, text):
        marks["pgmpy"] = "the tables are conditional with the child slowest, as in files of pgmpy"
    for order, mark in marks.items():
        other = np.split(reordered(scopes, order, bayes, text).variables, model.scope_offsets[1:-1])
        if not all(_is_same_table(model, factor, scope.tolist()) for factor, scope in enumerate(other)):
            raise InputError(
                f"{mark}, which does not write tables in the standard order; give --table-order {order} if "
                "it wrote the file, or --table-order standard if each scope's last variable is fastest"
            )


def _is_like_pgmpy(model: FactorGraph, text: bytes) -> bool:
    """Where the tables are conditional in both orders, the only mark is that it writes no last newline."""
    children = model.cardinalities[model.scope_variables[model.scope_offsets[1:] - 1]]
    weights, sizes = np.exp(np.minimum(model.log_tables, 1)), np.diff(model.table_offsets)
    standard, backwards = (
        np.abs(conditional_sums(weights, sizes, children, child_slowest=slowest) - 1).max()
        for slowest in (False, True)
    )
    return bool(backwards <= _ROUNDED and standard - backwards > (_ALIKE if text[-1:].isspace() else -_ALIKE))


def _is_same_table(model: FactorGraph, factor: int, scope: list[int]) -> bool:
    table = model.log_table(factor)
    axes = [scope.index(variable) for variable in model.scope(factor).tolist()]
    return np.array_equal(table, table.reshape(model.cardinalities[scope]).transpose(axes))
