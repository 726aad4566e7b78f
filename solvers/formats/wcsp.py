"""toulbar2's WCSP format: tables of costs, each as a default and the tuples that differ from it.

A state weighs exp(−cost), and a cost that reaches the file's upper bound is a zero.
"""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from solvers.errors import InputError
from solvers.formats.potentials import Scopes, from_logs, require_few_unlisted
from solvers.formats.tokens import Tokens, spans
from solvers.models import FactorGraph
from solvers.models.strides import strides_of
from solvers.numerics.arrays import Floats, Integers, offsets_of, owners_of

_BOUND = 4  # The header has a name, three counts and the upper bound.


def read(text: bytes, energy: bool) -> FactorGraph:
    """With `energy`, the user has said that the bound does not apply to a state's total."""
    tokens = Tokens.of(text)
    count, functions = (
        tokens.count(1, "the number of variables"),
        tokens.count(3, "the number of functions", 3),
    )
    if len(tokens) <= _BOUND:
        raise tokens.error(_BOUND, "the upper bound", "")
    states = tokens.integers(_BOUND + 1 + np.arange(count), "a variable's number of values", least=1)
    found: list[int] = []
    try:
        found.extend(_functions(tokens, _BOUND + 1 + count, functions))
    finally:
        # A wrong count shows first in the function that it spoils, so a fault there is the one to name.
        heads, arities, listed = np.array(found, np.int64).reshape(-1, 3).T
        variables = tokens.integers(spans(heads + 1, arities), "a variable of a scope", most=count - 1)
        scopes = Scopes(states, arities, variables)
        places = _cost_places(tokens, scopes, heads + 1 + arities, listed)
    model = from_logs(scopes, log_weights_of_costs(tokens, places, _BOUND))
    if model.magnitudes.sum() >= tokens.values[_BOUND] and not energy:
        raise InputError(
            "costs below the upper bound may add up to it. toulbar2 forbids such a state, which no tables "
            "can express; give --convention energy to weigh it exp(−cost) like any other"
        )
    return model.described("WCSP, weight exp(−β cost)", "a single cost at the upper bound is a zero")


def _functions(tokens: Tokens, head: int, count: int) -> Iterator[int]:
    """For each function in turn: where it starts, its arity, and the number of tuples that it lists."""
    for _ in range(count):
        arity = tokens.count(head, "the arity of a function (shared tables are not read)")
        listed = tokens.count(
            head + arity + 2, "the number of tuples (global functions are not read)", arity + 1
        )
        yield from (head, arity, listed)
        head += arity + 3 + listed * (arity + 1)
    if head < len(tokens):
        raise tokens.error(head, "the next token", "the file should end after its last function")


def _cost_places(tokens: Tokens, scopes: Scopes, defaults: Integers, listed: Integers) -> Integers:
    """For each entry of each table, the token that holds its cost."""
    require_few_unlisted((scopes.table_sizes() - listed).sum())
    sizes, starts = scopes.table_sizes().astype(np.int64), offsets_of(scopes.arities)
    blank = FactorGraph.from_trusted(
        scopes.cardinalities, starts, scopes.variables, np.zeros(sizes.sum()), 0, 0
    )
    owners = owners_of(offsets_of(listed))
    widths = scopes.arities[owners]
    rows = defaults[owners] + 2 + spans(np.zeros_like(listed), listed) * (widths + 1)
    lengths, slots = scopes.cardinalities[scopes.variables], spans(starts[owners], widths)
    values = tokens.integers(spans(rows, widths), "a value of a tuple", most=lengths[slots] - 1)
    steps = offsets_of(values * strides_of(blank)[slots])
    entries, costs = blank.table_offsets[owners] + np.diff(steps[offsets_of(widths)]), rows + widths
    places = np.repeat(defaults, sizes)
    places[entries] = costs
    for repeated in costs[places[entries] != costs]:
        raise tokens.error(repeated, "the cost of a tuple", "its function lists that tuple twice")
    return places


def log_weights_of_costs(tokens: Tokens, places: Integers, bound: int | None, hard: bytes = b"") -> Floats:
    """Minus each cost, and −inf for the word `hard` or a cost that reaches the token at `bound`."""
    costs = tokens.values[places]
    for bad in np.flatnonzero(~((costs >= 0) & (costs < np.inf))):
        if tokens.raw(places[bad]).lower() != hard:
            raise tokens.error(places[bad], "a cost", "it must be a finite number, not negative")
        costs[bad] = np.inf
    if bound is not None:
        top = tokens.finite(np.array([bound]), "the upper bound")[0]
        # Bounds are often near 2^63, where unequal costs round to one float.
        below = [
            p
            for p in np.unique(places[costs == top])
            if Decimal(tokens.word(p)) < Decimal(tokens.word(bound))
        ]
        costs[(costs >= top) & ~np.isin(places, below)] = np.inf
    return -costs
