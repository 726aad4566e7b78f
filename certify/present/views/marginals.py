"""The view of a `MarginalsResult`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from certify.api.marginals.run import MarginalsResult
from certify.api.results import at_risk
from certify.check.core.interval import format_interval
from certify.present.numbers import at_most, ends
from solvers.display.drawing import (
    AS_ESTIMATE,
    ESTIMATED,
    MOST_MARKS,
    PROVED,
    WRONG,
    legend_above,
    name_rows,
    say,
    signed_log_scale,
    thinned,
)
from solvers.display.markup import MOST_ROWS, card, left_out, rows_by_state, state_name, variable_name
from solvers.errors import InputError
from solvers.models.names import true_state
from solvers.numerics.arrays import Floats, Integers, owners_of
from solvers.wording import counted

MOST_NAMED = 20
_DIGITS = 8
_PALE, _GREY = "#b7cfe8", "#a3abb6"


def summary(result: MarginalsResult) -> str:
    widths = result.widths[result.variables]
    condition = "" if result.defined else " (if Z > 0, which is not proved)"
    sizes = (
        f": median width {at_most(np.median(widths))}, largest {at_most(widths.max())}" if len(widths) else ""
    )
    return f"marginals of {counted(len(widths), 'variable')}{at_risk(result.risk)}{condition}{sizes}"


def marginals_html(result: MarginalsResult) -> str:
    model = result.problem.model
    rows = [
        (*names, *ends(result.lower[v][state], result.upper[v][state], _DIGITS))
        for v, state, *names in rows_by_state(model, result.variables[:MOST_ROWS].tolist())
    ]
    notes = left_out(len(rows), int(model.cardinalities[result.variables].sum()), "states")
    for pair in result.pairs[:MOST_ROWS]:
        names = " and ".join(variable_name(model, v) for v in pair.variables)
        notes.append(f"{names}: correlation in {format_interval(*pair.correlation, _DIGITS)} ({pair.coding})")
    notes += left_out(MOST_ROWS, len(result.pairs), "pairs")
    for answer in result.events[:MOST_ROWS]:
        parts = filter(None, (answer.event.states, answer.event.given))
        words = " | ".join(", ".join(_assignment(result, *entry) for entry in part) for part in parts)
        condition = "" if answer.defined else " (if the evidence is possible, which is not proved)"
        notes.append(f"P({words}) in {format_interval(answer.lower, answer.upper, _DIGITS)}{condition}")
    notes += left_out(MOST_ROWS, len(result.events), "events")
    notes += [f"stopped after {result.seconds:.2f} s: {result.stop}", *result.notes]
    return card(summary(result), ("variable", "state", "lower", "upper"), rows, notes)


def _assignment(result: MarginalsResult, variable: int, state: int, longest: int = 60) -> str:
    model = result.problem.model
    return f"{variable_name(model, variable, longest)} = {state_name(model, variable, state, longest)}"


def outcomes_of(result: MarginalsResult, variables: Sequence[int] | Integers) -> Integers:
    """Where these variables' states lie in the flat arrays, with one of two: the true, or the second."""
    offsets, names = result.lower.offsets, result.state_names
    chosen = np.zeros(len(offsets) - 1, bool)
    chosen[np.asarray(variables, np.int64)] = True
    outcomes = np.repeat(chosen, np.diff(offsets))
    binary = np.flatnonzero(chosen & (np.diff(offsets) == 2))
    true_first = [true_state(names[v]) == 0 for v in binary.tolist()] if names else False
    outcomes[offsets[binary] + np.asarray(true_first, np.int64)] = False
    return np.flatnonzero(outcomes)


def flat_beliefs(result: MarginalsResult, beliefs: Any) -> Floats:
    flat = getattr(beliefs, "flat_marginals", None)
    flat = np.concatenate([np.empty(0), *map(np.ravel, beliefs)]) if flat is None else flat
    if flat.shape != result.lower.flat.shape:
        raise InputError("beliefs must be a solver's estimate, or a row of probabilities for each variable")
    return flat


def draw_marginals(result: MarginalsResult, ax: Any, beliefs: Any = None) -> None:
    """The intervals, beside any `beliefs`: a solver's estimate, or a row for each variable."""
    flat = None if beliefs is None else flat_beliefs(result, beliefs)
    draw_intervals(result, outcomes_of(result, result.variables), flat, ax)


def draw_intervals(result: MarginalsResult, outcomes: Integers, beliefs: Floats | None, ax: Any) -> None:
    """A few probabilities by name, or many in rising order."""
    if not len(outcomes):
        say(ax, "there are no variables")
        return
    lower, upper, offsets = result.lower.flat, result.upper.flat, result.lower.offsets
    named, total = len(outcomes) <= MOST_NAMED, len(outcomes)
    if named:
        places = np.arange(total)
        owners = owners_of(offsets)[outcomes]
        name_rows(
            ax, [_assignment(result, v, k - offsets[v], 14) for v, k in zip(owners, outcomes, strict=True)]
        )
        ax.set(xlim=(-0.03, 1.03), xlabel="probability")
    else:
        places = thinned(total, MOST_MARKS // 2)
        # Ties, such as intervals that say nothing, follow the beliefs.
        keys = (
            (lower[outcomes] + upper[outcomes],)
            if beliefs is None
            else (beliefs[outcomes], lower[outcomes] + upper[outcomes])
        )
        outcomes = outcomes[np.lexsort(keys)][places]
        shown = "" if len(outcomes) == total else f" ({len(outcomes)} drawn)"
        ax.set(
            xlabel=f"{total:,} probabilities in rising order{shown}", ylabel="probability", ylim=(-0.03, 1.03)
        )

    def plot(across: Any, values: Floats, /, **style: Any) -> None:
        ax.plot(*((values, across) if named else (across, values)), **style)

    caps = {"marker": "|", "markersize": 10} if named else {"marker": "_", "markersize": 3}
    label = f"interval{at_risk(result.risk)}" if result.risk else "proved interval"
    style = {"color": PROVED if named else _PALE, "markeredgecolor": PROVED, "label": label}
    plot(*_segments(places, lower[outcomes], upper[outcomes]), **style, **caps)
    if beliefs is not None:
        size = {"markersize": 6} if named else {"markersize": 3, "markeredgewidth": 0.6}
        plot(places, beliefs[outcomes], label="belief (estimate)", **AS_ESTIMATE, **size)
    legend_above(ax)


def _segments(places: Any, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Many intervals as one broken line."""
    return np.repeat(places, 3), np.column_stack([lower, upper, np.full(len(lower), np.nan)]).ravel()


def draw_errors(
    result: MarginalsResult, outcomes: Integers, beliefs: Floats, tolerance: float, ax: Any
) -> None:
    """Each interval less its belief, which shows errors too small to see on a scale from 0 to 1."""
    below, above = (
        result.lower.flat[outcomes] - beliefs[outcomes],
        result.upper.flat[outcomes] - beliefs[outcomes],
    )
    # Thinning in order of error keeps the worst.
    kept = np.argsort(np.maximum(below, -above))[thinned(len(outcomes))]
    places, below, above = beliefs[outcomes][kept], below[kept], above[kept]
    wrong, right = np.maximum(below, -above) > tolerance, np.maximum(-below, above) <= tolerance
    groups = (~wrong & ~right, _GREY, "undecided"), (right, PROVED, "right"), (wrong, WRONG, "wrong")
    for chosen, colour, label in groups:
        if chosen.any():
            line = _segments(places[chosen], below[chosen], above[chosen])
            ax.plot(
                *line, color=colour, label=label, linewidth=0.6, marker="_", markersize=7, markeredgewidth=1.5
            )
    ax.axhspan(-tolerance, tolerance, color=ESTIMATED, alpha=0.13, linewidth=0, label="tolerance")
    scale = signed_log_scale(ax, "y", tolerance or 1e-15, max(-below.min(), above.max(), tolerance))
    ax.set(
        xlim=(-0.03, 1.03), xlabel="belief (estimate)", ylabel=f"truth − belief{at_risk(result.risk)}{scale}"
    )
    legend_above(ax, 4)
