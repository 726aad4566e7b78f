"""Graphs, sparse matrices and frames of weights. As with files of weights, the user gives the convention."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, TypedDict, Unpack

import numpy as np

from solvers.adapters.libraries import require_instance
from solvers.errors import InputError
from solvers.extras import optional
from solvers.formats.edge_list import edge_columns, is_like_a_matrix
from solvers.formats.fields import read_fields
from solvers.formats.labels import are_sorted, in_order, names_of, open_order
from solvers.formats.matrix import from_array, side_of
from solvers.formats.options import Options
from solvers.formats.reading import at_beta, model_of
from solvers.formats.tokens import are_whole
from solvers.formats.weights import Weights, require_declarable
from solvers.models import Model
from solvers.models.conventions import convention_named
from solvers.models.validation import as_floats, require_moderate
from solvers.numerics.rounding import grouped_sums, total_error
from solvers.wording import counted


class Meaning(TypedDict, total=False):
    """The options of `solvers.read` that say what weights mean. `convention` is required."""

    convention: str | None
    beta: float
    pairs: str | None
    repeats: str | None
    diagonal: str | None
    order: str | None


def from_networkx(
    graph: Any,
    *,
    weight: str | float = "weight",
    fields: Any = None,
    **meaning: Unpack[Meaning],
) -> Model:
    """The model on a networkx graph of any kind. A self-loop is a field.

    `convention`, which is required, `beta`, `pairs`, `repeats`, `diagonal` and `order` are as for `read`.

    Args:
        weight: the attribute that holds the coupling of every edge, or one number for all edges.
        fields: a node attribute, a mapping from nodes with 0 for the rest, one number, or an array.
    """
    import networkx

    require_instance(graph, networkx.Graph, "a networkx graph")
    if isinstance(weight, Real):
        edges = [(u, v, weight) for u, v in graph.edges()]
    else:
        require_instance(weight, str, "weight to be the name of an edge attribute or a number")
        edges = list(graph.edges(data=weight))
    for u, v, _ in (edge for edge in edges if edge[2] is None):
        raise InputError(
            f"the edge ({u!r}, {v!r}) has no attribute {weight!r}; "
            "give weight= the attribute's name, or one number for all edges"
        )
    if isinstance(fields, str):
        attribute, fields = fields, networkx.get_node_attributes(graph, fields)
        if not fields:
            raise InputError(f"no node has the attribute {attribute!r}")
    first, second, values = zip(*edges, strict=True) if edges else ((), (), ())
    weights = _edge_weights("networkx graph", in_order(graph), first, second, values)
    order = Options.of(order=meaning.get("order")).order
    if (
        order is None
        and hasattr(fields, "__len__")
        and not hasattr(fields, "items")
        and not are_sorted(graph)
    ):
        raise open_order(list(graph), "the fields")
    weights = replace(weights, unweighted=isinstance(weight, Real))
    return _model(weights, fields if order == "sorted" else _labelled(fields, graph), **meaning)


def from_scipy(
    matrix: Any,
    *,
    fields: Any = None,
    names: Sequence[Any] | None = None,
    **meaning: Unpack[Meaning],
) -> Model:
    """A square sparse or dense matrix, with fields on its diagonal. Options are as for `from_pandas`.

    `names` has a name for each row.
    """
    from scipy.sparse import issparse

    if issparse(matrix):
        weights = _sparse_weights(matrix)
    else:
        require_instance(matrix, np.ndarray | list | tuple, "a SciPy sparse matrix or a NumPy array")
        weights = from_array(matrix)
    if names is not None and len(names) != weights.count:
        raise InputError(f"{len(names)} names were given for {counted(weights.count, 'variable')}")
    weights = replace(weights, names=None if names is None else names_of(names), first=0)
    return _model(weights, fields, **meaning)


def from_pandas(
    frame: Any,
    *,
    edges: Sequence[Any] | None = None,
    fields: Any = None,
    **meaning: Unpack[Meaning],
) -> Model:
    """The model of a frame that holds a labelled square matrix or an edge list.

    `convention`, which is required, `beta`, `pairs`, `repeats`, `diagonal` and `order` are as for `read`.

    Args:
        edges: an edge list's three columns, if they are not called source, target and weight or the like.
            A frame that could also be a matrix needs them.
        fields: a Series or mapping, matched by label; one number; or an array in the order of the variables.
    """
    pandas = optional("pandas", "pandas")
    require_instance(frame, pandas.DataFrame, "a pandas DataFrame")
    columns, rows = names_of(frame.columns), tuple(map(str, frame.index))
    labelled = sorted(rows) == sorted(columns)
    if edges is None and not labelled:
        edges = _named_edges(frame, columns)
    if edges is not None:
        weights = _frame_edges(frame, edges)
    elif labelled or frame.index.equals(pandas.RangeIndex(len(columns))):
        names = names_of(in_order(frame.columns))
        fields = (
            fields if Options.of(order=meaning.get("order")).order == "sorted" else _labelled(fields, columns)
        )
        places = [
            pandas.Index(labels).get_indexer(names) for labels in (rows if labelled else columns, columns)
        ]
        weights = replace(from_array(frame.to_numpy()[np.ix_(*places)]), kind="pandas matrix", names=names)
    else:
        raise InputError(
            "the frame is not a square matrix with the same labels on its rows and columns (read_csv needs "
            "index_col=0 for that); if it is an edge list, give edges=(source, target, weight)"
        )
    return _model(weights, fields, **meaning)


def _named_edges(frame: Any, columns: tuple[str, ...]) -> list[Any] | None:
    """The columns of an edge list, unless they are a matrix's variables, such as age, height and weight."""
    if (named := edge_columns(columns)) is None:
        return None
    if len(frame) == len(columns) and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        square = frame.to_numpy(np.float64, na_value=0.0)
        if not are_whole(np.abs(square[:, named[:2]])).all():
            return None
        if is_like_a_matrix(square):
            raise InputError(
                "the frame could be edges or a matrix; give edges=(source, target, weight), "
                "or label its rows like its columns"
            )
    return list(frame.columns[named])


def _frame_edges(frame: Any, edges: Sequence[Any]) -> Weights:
    if len(edges) != 3 or not all(column in frame.columns for column in edges):
        raise InputError(f"edges must name three of the frame's columns, not {edges!r}")
    for row in frame.index[frame[list(edges)].isna().any(axis=1)]:
        raise InputError(f"row {row!r} of the edge list has a missing cell")
    first, second, values = (frame[column].tolist() for column in edges)
    first, second = ([_whole(label) for label in ends] for ends in (first, second))
    labels = in_order(dict.fromkeys(label for pair in zip(first, second, strict=True) for label in pair))
    return replace(_edge_weights("pandas edge list", labels, first, second, values), by_mention=True)


def _whole(label: Any) -> Any:
    """pandas turns ids into floats on the way through an array that also holds the weights."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _edge_weights(
    kind: str, labels: Sequence[Any], first: Sequence[Any], second: Sequence[Any], values: Sequence[Any]
) -> Weights:
    index = {label: place for place, label in enumerate(labels)}
    i, j = (np.array([index[label] for label in ends], np.int64) for ends in (first, second))
    floats, error = as_floats(np.array(values, dtype=object), "the weights")
    if floats.shape != i.shape:
        raise InputError("each weight must be one number")
    unordered = not all(isinstance(label, Integral) for label in labels)
    return Weights(kind, len(labels), i, j, floats, error=error, names=names_of(labels), unordered=unordered)


def _sparse_weights(matrix: Any) -> Weights:
    """Entries stored for one place add up, as they do in SciPy, but with their rounding counted."""
    count, entries = side_of(matrix.shape), matrix.tocoo()
    require_declarable(count, entries.nnz)
    values, error = as_floats(entries.data, "the matrix")
    require_moderate(values, "matrix.data")
    places, groups = np.unique(entries.row.astype(np.int64) * count + entries.col, return_inverse=True)
    sums, errors = grouped_sums(groups, values, len(places))
    i, j = np.divmod(places[sums != 0], max(count, 1))
    return Weights("SciPy matrix", count, i, j, sums[sums != 0], True, total_error(error, errors))


def _labelled(fields: Any, labels: Collection[Any]) -> Any:
    """An array of fields is in the order of its source, which sorting the labels may change."""
    if hasattr(fields, "items") or not (values := np.array(fields, dtype=object)).ndim:
        return fields
    if values.size != len(labels):
        given = counted(values.size, "field was", "fields were")
        raise InputError(f"{given} given for {counted(len(labels), 'variable')}")
    return dict(zip(labels, values.ravel(), strict=True))


def _model(weights: Weights, fields: Any, *, beta: float = 1.0, **meaning: Any) -> Model:
    for name in meaning.keys() - Meaning.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    options = Options.of(**meaning)
    convention_named(options.convention)  # Its absence is the first thing to report.
    model = model_of(weights, options, None if fields is None else read_fields(fields, options))
    return at_beta(model, beta)  # type: ignore[type-var]
