"""From cells to states: find the heading, match columns to variables, and decode. Doubt is refused."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from certify.api.likelihood.cells import DataCells, cells_of
from certify.api.likelihood.coding import (
    UNKNOWN,
    Coding,
    Vocabulary,
    is_missing,
    require_names_or_indices,
    value_of,
)
from certify.api.likelihood.counts import (
    checked_counts,
    column_of_counts,
    counts_in,
    is_called_counts,
    require_no_counts,
)
from certify.api.likelihood.headings import cells_in, heading_of
from certify.derived.rows import MISSING
from solvers.errors import InputError
from solvers.formats.labels import numbers_of, require_settled_order, respelt
from solvers.formats.options import checked_option
from solvers.formats.tokens import quoted
from solvers.models import Model, require_model
from solvers.models.names import variable_index
from solvers.numerics.arrays import Integers, group_by
from solvers.wording import counted

MOST_CELLS = 2**29
IGNORED = -1
_ROW_LABELS = ("", "Unnamed: 0")


class Layout(NamedTuple):
    """What the user says of the data; see `certify.log_likelihood`."""

    columns: Iterable[Any] | None = None
    header: bool | None = None
    indices: bool | None = None
    counts: Any = None
    data_comments: str | None = None


class Observations(NamedTuple):
    """Rows of states, with MISSING for a cell that the data lacks.

    Attributes:
        states: a column a variable. Rows keep the data's order, and may repeat.
        counts: how often each row occurs, at least once.
        variables: the variable of each column of the data, or IGNORED.
        notes: how the data was read.
    """

    states: Any
    counts: Integers
    variables: Integers
    notes: tuple[str, ...]


def observations(models: Sequence[Model], data: Any, layout: Layout) -> list[Observations]:
    """A file, array, frame or dimod SampleSet, as each of the models reads it."""
    for model in models:
        require_model(model)
    if isinstance(layout.columns, str) or not isinstance(layout.columns, Iterable | None):
        raise InputError(f"columns must be a list of variables, not {layout.columns!r}")
    layout = layout._replace(
        columns=None if layout.columns is None else list(layout.columns),
        counts="none" if layout.counts is False else layout.counts,
        data_comments=checked_option(layout.data_comments, "data_comments"),
    )
    vocabularies = [Vocabulary(model, bool(layout.indices)) for model in models]
    names = {name for known in vocabularies for name in known.names}
    cells = cells_of(data, names, comments=layout.data_comments != "data")
    readers = [
        _Reader(model, known, cells, layout) for model, known in zip(models, vocabularies, strict=True)
    ]
    try:
        return [reader.observations() for reader in readers]
    except InputError as error:
        commented = [note for reader in readers for note in reader.notes if note.startswith("the comment")]
        raise InputError(
            f"{error} ({commented[0]}; --no-header skips it)" if commented else str(error)
        ) from None


def _grid(cells: DataCells, first: int) -> Integers:
    lengths = np.diff(cells.offsets[first:])
    if not len(lengths):
        raise InputError(f"{cells.place(first - 1)} is a heading, and no data follows")
    usual = int(np.bincount(lengths).argmax())
    for odd in np.flatnonzero(lengths != usual)[:1].tolist():
        raise InputError(f"{cells.place(first + odd)} has {lengths[odd]} cells, where others have {usual}")
    return cells.codes[cells.offsets[first] :].reshape(-1, usual)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names[:5])) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _are_hidden_units(names: Sequence[str]) -> bool:
    """As `from_sklearn` names them: h0, h1, ..., or h_0, h_1, ... if a feature has such a name."""
    prefix = names[0].removesuffix("0") if names else ""
    return prefix.rstrip("_") == "h" and all(name == f"{prefix}{k}" for k, name in enumerate(names))


class _Reader:
    def __init__(self, model: Model, known: Vocabulary, cells: DataCells, layout: Layout) -> None:
        self.model, self.known, self.cells, self.layout = model, known, cells, layout
        self.columns = None if layout.columns is None else list(layout.columns)
        self.names, self.index = self.known.names, self.known.index
        self.first, self.heading, notes = heading_of(cells, self.known, layout.header)
        self.notes = list(notes)

    def observations(self) -> Observations:
        cells, told = self.cells, self.layout.counts
        grid, heading = self._table()
        spare = [None if name in self.index else name for name in respelt(heading or (), self.names)]
        unasked = told is None and self.columns is None
        column = column_of_counts(told, spare, grid.shape[1]) if unasked or told is not None else None
        variables = self._variables(heading, grid.shape[1], column)
        for other in (
            np.flatnonzero(variables == IGNORED).tolist() if told is column is None and heading else ()
        ):
            if unasked or is_called_counts(spare[other]):
                require_no_counts(cells, grid[:, other], spare[other] or "", other)
        if self.layout.data_comments is None:
            self._require_no_rows_in_comments(variables)
        states = self._states(grid, variables, self.first)

        given = cells.counts if told is None else None if isinstance(told, str) else told
        if column is not None:
            counts = counts_in(cells, grid[:, column], self.first)
            self.notes.append(f"counts taken from column {column + 1}")
        elif given is not None:
            counts = checked_counts(given, len(grid))
            self.notes.append("each row taken as often as its count")
        else:
            return Observations(states, np.ones(len(grid), np.int64), variables, tuple(self.notes))
        return Observations(states[counts > 0], counts[counts > 0], variables, tuple(self.notes))

    def _table(self) -> tuple[Integers, list[str] | None]:
        """The rows of data, and a heading that is as wide."""
        grid, heading = _grid(self.cells, self.first), self.heading
        expected = len(heading or (self.names if self.columns is None else self.columns))
        if grid.shape[1] > expected and self.cells.is_text and not grid[:, -1].any():
            grid = grid[:, :-1]  # Every row ends in a separator.
        if heading is None or len(heading) == grid.shape[1]:
            return grid, heading
        labelled = len(np.unique(grid[:, 0])) == len(grid) or str(self.layout.counts) == "first"
        if len(heading) == grid.shape[1] - 1 and labelled:
            return grid, ["", *heading]  # R writes no name above the rows' labels.
        place = self.cells.place(self.first)
        raise InputError(f"{place} has {grid.shape[1]} cells, and the heading {len(heading)}")

    def _require_no_rows_in_comments(self, variables: Integers) -> None:
        """A label or a state such as `#12` starts a row that passes for a comment."""
        used = np.flatnonzero(variables != IGNORED).tolist()
        for row, line, text in self.cells.comments:
            if row >= self.first and text[1:2].strip() and len(words := cells_in(text)) == len(variables):
                codings = self.known.coding_numbers[variables[used]]
                if all(
                    self.known.codings[c].state(words[k]) != UNKNOWN
                    for c, k in zip(codings, used, strict=True)
                ):
                    raise InputError(
                        f"line {line} of the data could be a comment or a row; "
                        "give --data-comments skip or --data-comments data"
                    )

    def _variables(self, heading: list[str] | None, width: int, counts: int | None) -> Integers:
        """The variable of each column. The column of counts has none, and `columns` may leave it out."""
        kept = np.arange(width) != counts
        heading = heading and [name for name, keep in zip(heading, kept, strict=True) if keep]
        variables = np.full(width, IGNORED)
        if self.columns is not None and len(self.columns) == width:
            variables = self._as_told(self.columns, width)
            if np.any(variables[~kept] != IGNORED):
                raise InputError("the column of counts cannot be a variable too")
        elif self.columns is not None:
            variables[kept] = self._as_told(self.columns, int(kept.sum()))
        elif heading is not None and self._names_variables(heading):
            variables[kept] = self._by_name(list(respelt(heading, self.names)))
        else:
            variables[kept] = self._in_order(heading, int(kept.sum()))
        times = np.bincount(variables[variables != IGNORED], minlength=self.model.variable_count)
        for variable in np.flatnonzero(times > 1)[:1].tolist():
            raise InputError(f"{times[variable]} columns are for the variable {quoted(self.names[variable])}")
        if hidden := np.flatnonzero(times == 0).tolist():
            self.notes.append(f"summed over {_listed([self.names[v] for v in hidden])}, with no column")
        return variables

    def _as_told(self, columns: Sequence[Any], width: int) -> Integers:
        if len(columns) != width:
            raise InputError(
                f"columns lists {counted(len(columns), 'variable')}, "
                f"and the data has {counted(width, 'column')}"
            )
        return np.array([IGNORED if key is None else self._variable(key) for key in columns], np.int64)

    def _variable(self, key: Any) -> int:
        return (
            self.index[key] if isinstance(key, str) and key in self.index else variable_index(self.model, key)
        )

    def _names_variables(self, heading: list[str]) -> bool:
        """Labels that match nothing are harmless only if one side merely counts: V1, V2 or pandas' 0, 1."""
        heading = [name for name in heading if name not in _ROW_LABELS]
        if heading == list(map(str, range(len(heading)))) and not set(heading) <= self.index.keys():
            return False
        return not all(map(str.isdecimal, self.names)) or any(name in self.index for name in heading)

    def _by_name(self, heading: list[str]) -> Integers:
        strangers = [name for name in heading if name not in self.index and name not in _ROW_LABELS]
        absent = sorted(self.index.keys() - set(heading), key=self.index.__getitem__)
        if strangers and absent:
            raise InputError(
                f"the data's columns {_listed(strangers)} are not variables, and the variables "
                f"{_listed(absent)} have no column; rename them, or give --columns"
            )
        self.notes.append(
            "columns matched by name" + (f"; ignored {_listed(strangers)}" if strangers else "")
        )
        return np.array([self.index.get(name, IGNORED) for name in heading], np.int64)

    def _in_order(self, heading: list[str] | None, width: int) -> Integers:
        numbers = numbers_of([name for name in heading or () if name not in _ROW_LABELS])
        if numbers is not None and np.any(np.diff(numbers) <= 0):
            raise InputError("the columns' numbers are out of order; sort them, or give --columns")
        own = None if numbers is None else numbers_of(self.names)
        if own is not None and own != numbers == sorted(own):
            raise InputError("the columns have the variables' numbers in another order; give --columns")
        used = np.array([name not in _ROW_LABELS for name in heading]) if heading else np.ones(width, bool)
        found, count = int(used.sum()), self.model.variable_count
        if found != count and not (found and _are_hidden_units(self.names[found:])):
            raise InputError(
                f"the data has {counted(found, 'column')} for {counted(count, 'variable')}; "
                "name them in a heading, or give --columns or --counts"
            )
        require_settled_order(self.model.description, "the data's columns")
        self.notes.append("columns taken in the order of the variables")
        return np.where(used, np.cumsum(used) - 1, IGNORED)

    def _states(self, grid: Integers, variables: Integers, first: int) -> Any:
        if len(grid) * self.model.variable_count > MOST_CELLS:
            raise InputError(f"rows times variables is more than {MOST_CELLS:,}, which is the limit")
        kind = np.min_scalar_type(-int(self.model.cardinalities.max(initial=2)))
        states = np.full((len(grid), self.model.variable_count), MISSING, kind)
        columns = np.flatnonzero(variables != IGNORED)
        offsets, members = group_by(self.known.coding_numbers[variables[columns]], len(self.known.codings))
        seen: dict[Coding, list[str]] = {}
        for coding, group in zip(self.known.codings, np.split(columns[members], offsets[1:-1]), strict=False):
            if not len(group):
                continue
            codes, own = grid if len(group) == grid.shape[1] else grid.take(group, axis=1), variables[group]
            used = np.flatnonzero(np.bincount(codes.ravel()))
            words = [self.cells.words[code] for code in used.tolist()]
            lookup = np.zeros(used[-1] + 1, kind)
            lookup[used] = [coding.state(word) for word in words]
            states[:, own] = decoded = lookup[codes]
            for row, place in np.argwhere(decoded == UNKNOWN)[:1] if UNKNOWN in lookup else ():
                word, name = self.cells.words[codes[row, place]], self.names[own[place]]
                raise InputError(
                    f"{self.cells.place(first + row)}: {quoted(word)} is not a state of the variable "
                    f"{quoted(name)}, which has {coding}"
                )
            seen[coding] = [word for word in words if not is_missing(word)]
        self._require_one_coding({coding: set(map(value_of, words)) for coding, words in seen.items()})
        if self.layout.indices is None and self.cells.has_numerals:
            require_names_or_indices(seen)
        return states

    def _require_one_coding(self, values: dict[Coding, set[float]]) -> None:
        spins = set().union(*(seen for coding, seen in values.items() if coding.spins))
        if {-1, 0} <= spins:
            raise InputError(
                "the two-state columns hold both -1 and 0; "
                "use 0 and 1, or -1 and 1, and leave missing cells empty"
            )
        if spins - {1}:
            self.notes.append(f"two-state columns read as {'-1' if -1 in spins else '0'} and 1")
        numbered = [seen for coding, seen in values.items() if coding.names is None]
        many = any(seen and coding.names is None and coding.size > 2 for coding, seen in values.items())
        if many and not self.layout.indices and not any(0 in seen for seen in numbered):
            raise InputError(
                "no cell is 0, so the states may be numbered from 1; give --indices if they start at 0"
            )
