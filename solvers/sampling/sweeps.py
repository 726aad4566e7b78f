"""Heat-bath sweeps of p_β ∝ exp(β·F), for a block of independent chains side by side, so that they vectorise.

A sweep draws each variable in turn from its conditional, and so leaves p_β as it is.

Rounding. A state's log weight given the others is a sum of d terms of total size m at most. Scaled by β ≤ 1,
less the largest, exponentiated and normalised, it gives a chance p' with |log(p'/p)| ≤ ε, where
ε = 4·gamma(d + 3)·m + 4·FUNCTION_ERROR + gamma(k + 4) for k states, unless p' underflows. Each state but the
likeliest gets ⌊2^52·p'⌋ of the 2^52 values of a random number, so it is never drawn more than e^ε times too
often, however rare. The likeliest has p ≥ e^-ε/k and takes the rest: at most 1 + k·(e^ε − 1) + k²·2^-51·e^ε
times its due. So no outcome is more than exp(k·ε + k²·2^-51) times too likely.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from solvers.numerics.arrays import Floats
from solvers.numerics.compiled import helper, routine
from solvers.numerics.elementary import exp, fma, reinterpret
from solvers.numerics.lanes import LANES, Lanes, gathered, load, multiply_add, spread, store
from solvers.sampling.path import PairTerms, PathTerms, TableTerms, TemperedPath

BLOCK = 4 * LANES
DRAWS = 2.0**52
_EXPONENT_OF_DRAWS = 0x4330000000000000
# Where the rows of `ChainBlocks.scratch` start. In one flat array the compiler sees that they do not overlap.
# From _STATES on there is a row for each state of the variable in hand.
_DRAWN, _BETAS, _SUMS, _EARLIER, _GAINS, _STATES = range(0, 6 * BLOCK, BLOCK)
_CHOSEN, _LARGEST, _TOTALS = _SUMS, _EARLIER, _GAINS


class ChainBlocks(NamedTuple):
    """Chains in blocks. Each array's first axis is the block, and its last the chain within it.

    Attributes:
        states: of each variable.
        generators: the four words of each chain's own SFC64 generator, one word after another.
        betas: where each chain is on the path.
        log_weights: F of each chain, computed afresh by each sweep.
    """

    states: NDArray[Any]
    generators: NDArray[np.uint64]
    betas: Floats
    log_weights: Floats
    scratch: Floats
    entries: NDArray[np.int32]


def new_blocks(path: TemperedPath, count: int, rng: np.random.Generator) -> ChainBlocks:
    """Chains at β = 0, where the first sweep makes them uniform."""
    cardinalities = path.model.cardinalities
    return ChainBlocks(
        np.zeros((count, len(cardinalities), BLOCK), path.state_type),
        rng.integers(2**64, size=(count, 4 * BLOCK), dtype=np.uint64),
        np.zeros((count, BLOCK)),
        np.zeros((count, BLOCK)),
        np.zeros((count, _STATES + BLOCK * cardinalities.max(initial=1))),
        np.zeros((count, BLOCK), np.int32),
    )


def rows_of(blocks: ChainBlocks) -> NDArray[Any]:
    """The state of each chain, as a row."""
    count, variables, _ = blocks.states.shape
    return blocks.states.transpose(0, 2, 1).reshape(count * BLOCK, variables)


@helper
def draw(generators: NDArray[np.uint64], chain: int) -> float:
    """A whole number below 2^52, from Doty-Humphrey's SFC64: the same stream as NumPy's."""
    a, b, c = generators[chain], generators[BLOCK + chain], generators[2 * BLOCK + chain]
    word = a + b + generators[3 * BLOCK + chain]
    generators[chain] = b ^ (b >> np.uint64(11))
    generators[BLOCK + chain] = c + (c << np.uint64(3))
    generators[2 * BLOCK + chain] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word
    generators[3 * BLOCK + chain] += np.uint64(1)
    return reinterpret(np.int64(word >> np.uint64(12)) | _EXPONENT_OF_DRAWS) - DRAWS


def _address(context: Any, builder: Any, states: Any, values: Any) -> Any:
    first = builder.gep(context.make_array(states)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(first, ir.VectorType(context.get_value_type(states.dtype), LANES).as_pointer())


@intrinsic
def _widened(typing_context: Any, states: Any, start: Any, like: Any) -> Any:
    """Eight states from this place of a contiguous array, as floats."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(
            builder.load(_address(context, builder, states, values), align=1), values[2].type
        )

    return like(states, types.int64, like), lower


@intrinsic
def _narrowed(typing_context: Any, states: Any, start: Any, lanes: Any) -> Any:
    """The reverse of `_widened`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, states, values)
        builder.store(builder.fptosi(values[2], address.type.pointee), address, align=1)

    return types.void(states, types.int64, lanes), lower


@helper
def _add_row(weight: float, states: Any, variable: int, sums: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    """Add weight times the variable's state to a block's sums, which stay in registers."""
    weights, row = spread(np.float64(weight)), BLOCK * variable
    return (
        multiply_add(weights, _widened(states, row, weights), sums[0]),
        multiply_add(weights, _widened(states, row + LANES, weights), sums[1]),
        multiply_add(weights, _widened(states, row + 2 * LANES, weights), sums[2]),
        multiply_add(weights, _widened(states, row + 3 * LANES, weights), sums[3]),
    )


@helper
def add_pulls(pairs: PairTerms, first: int, last: int, states: Any, sums: tuple[Lanes, ...]) -> Any:
    for slot in range(np.uint64(first), np.uint64(last)):
        sums = _add_row(pairs.weights[slot], states, pairs.neighbours[slot], sums)
    return sums


@helper
def store_sums(scratch: Floats, row: int, sums: tuple[Lanes, ...]) -> None:
    for part in range(BLOCK // LANES):
        store(scratch, row + LANES * part, sums[part])


@helper
def find_entries(tables: TableTerms, factor: int, variable: int, states: NDArray[Any], entries: Any) -> int:
    """The entry of the factor's table that each chain selects with `variable` at 0, and that one's stride."""
    own, a, b, c, d = 0, spread(0.0), spread(0.0), spread(0.0), spread(0.0)
    for slot in range(tables.scope_offsets[factor], tables.scope_offsets[factor + 1]):
        if tables.scope_variables[slot] == variable:
            own = tables.strides[slot]
        else:
            a, b, c, d = _add_row(tables.strides[slot], states, tables.scope_variables[slot], (a, b, c, d))
    for part, sums in enumerate((a, b, c, d)):
        _narrowed(entries, LANES * part, sums)
    return own


@helper
def add_entries(values: Floats, entries: Any, rows: Floats, start: int) -> None:
    for part in range(0, BLOCK, LANES):
        store(rows, start + part, load(rows, start + part) + gathered(values, entries, part))


@routine
def _sweep_pairs(terms: PathTerms, blocks: ChainBlocks, block: int) -> None:
    pairs, states, generators = terms.pairs, blocks.states[block], blocks.generators[block]
    rows = blocks.scratch[block]
    for chain in range(BLOCK):
        rows[_SUMS + chain] = 0.0
    for variable in range(len(states)):
        bias, middle = spread(pairs.biases[variable]), pairs.middles[variable]
        pulls = add_pulls(pairs, pairs.offsets[variable], middle, states, (bias, bias, bias, bias))
        store_sums(rows, _EARLIER, pulls)
        if terms.permitted[2 * variable] and terms.permitted[2 * variable + 1]:
            store_sums(rows, _GAINS, add_pulls(pairs, middle, pairs.offsets[variable + 1], states, pulls))
            for chain in range(BLOCK):
                rows[_DRAWN + chain] = draw(generators, chain) + 1
            for chain in range(BLOCK):
                gain, number = rows[_GAINS + chain], rows[_DRAWN + chain]
                odds = exp(-rows[_BETAS + chain] * abs(gain))
                state = 1.0 if (fma(number, odds, number) <= DRAWS * odds) != (gain > 0) else 0.0
                rows[_DRAWN + chain] = state
        else:
            for chain in range(BLOCK):
                rows[_DRAWN + chain] = terms.permitted[2 * variable + 1]
        for part in range(0, BLOCK, LANES):
            state = load(rows, _DRAWN + part)
            store(
                rows, _SUMS + part, multiply_add(state, load(rows, _EARLIER + part), load(rows, _SUMS + part))
            )
            _narrowed(states, BLOCK * variable + part, state)
    for chain in range(BLOCK):
        blocks.log_weights[block, chain] = rows[_SUMS + chain]


@helper
def _draw_state(permitted: Any, rows: Floats, generators: Any) -> None:
    """From a row of log weights for each state, draw the row _CHOSEN."""
    for chain in range(BLOCK):
        rows[_DRAWN + chain] = draw(generators, chain)
        rows[_LARGEST + chain], rows[_TOTALS + chain] = -np.inf, 0.0
    for state in range(len(permitted)):
        values = rows[_STATES + BLOCK * state :]
        for chain in range(BLOCK if permitted[state] else 0):
            value, largest, chosen = values[chain], rows[_LARGEST + chain], rows[_CHOSEN + chain]
            rows[_CHOSEN + chain] = state if value > largest else chosen
            rows[_LARGEST + chain] = value if value > largest else largest
    for state in range(len(permitted)):
        values = rows[_STATES + BLOCK * state :]
        for chain in range(BLOCK if permitted[state] else 0):
            values[chain] = exp(rows[_BETAS + chain] * (values[chain] - rows[_LARGEST + chain]))
            rows[_TOTALS + chain] += values[chain]
    for chain in range(BLOCK):
        rows[_TOTALS + chain] = DRAWS / rows[_TOTALS + chain]
    # The likeliest state stays chosen if the number falls in no state's share.
    for state in range(len(permitted)):
        values = rows[_STATES + BLOCK * state :]
        for chain in range(BLOCK if permitted[state] else 0):
            chosen, number = rows[_CHOSEN + chain], rows[_DRAWN + chain]
            share = np.floor(values[chain] * rows[_TOTALS + chain]) * (chosen != state)
            rows[_CHOSEN + chain] = state if (number >= 0) & (number < share) else chosen
            rows[_DRAWN + chain] = number - share


@routine
def _sweep_tables(terms: PathTerms, blocks: ChainBlocks, block: int) -> None:
    tables, states, entries = terms.tables, blocks.states[block], blocks.entries[block]
    log_weights, rows = blocks.log_weights[block], blocks.scratch[block]
    for variable in range(len(states)):
        permitted = terms.permitted[terms.state_offsets[variable] : terms.state_offsets[variable + 1]]
        for place in range(0, BLOCK * len(permitted), LANES):
            store(rows, _STATES + place, spread(0.0))
        for factor in tables.factors[tables.offsets[variable] : tables.offsets[variable + 1]]:
            stride = find_entries(tables, factor, variable, states, entries)
            for state in range(len(permitted)):
                if permitted[state]:
                    values = tables.values[tables.table_offsets[factor] + state * stride :]
                    add_entries(values, entries, rows, _STATES + BLOCK * state)
        _draw_state(permitted, rows, blocks.generators[block])
        for part in range(0, BLOCK, LANES):
            _narrowed(states, BLOCK * variable + part, load(rows, _CHOSEN + part))
    log_weights[:] = 0.0
    for factor in range(len(tables.table_offsets) - 1):
        find_entries(tables, factor, -1, states, entries)
        add_entries(tables.values[tables.table_offsets[factor] :], entries, log_weights, 0)


@routine
def sweep(terms: PathTerms, blocks: ChainBlocks, block: int) -> None:
    """Draw every variable of one block's chains, each chain at its own β, and set their `log_weights`."""
    for chain in range(BLOCK):
        blocks.scratch[block, _BETAS + chain] = blocks.betas[block, chain]
    if len(terms.pairs.biases):
        _sweep_pairs(terms, blocks, block)
    else:
        _sweep_tables(terms, blocks, block)
