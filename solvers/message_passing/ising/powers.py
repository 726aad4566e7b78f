"""Ratios raised to one fixed exponent between 0 and 1, at a fraction of the cost of an exp and a log.

A ratio is rounded to a few bits, whose power is in a table. What is left is so near 1 that a short binomial
series finishes the job, to within a few roundings. The power of 1 is exactly 1.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from solvers.numerics import lanes
from solvers.numerics.arrays import Floats
from solvers.numerics.compiled import section
from solvers.numerics.lanes import LANES, Lanes

# Rounding to 5 bits after the point leaves a factor within 2^−6 of 1, where the series' tail is below 2^−53.
_KEPT_BITS = 5
_TERMS = 7
_NEAR_ONE = 2.0 ** -(_KEPT_BITS + 1)
_DROPPED_BITS = 52 - _KEPT_BITS
_SPLITTER = 2.0**_DROPPED_BITS + 1
_CODE_OF_ONE = 1023 << _KEPT_BITS


def power_table(exponent: float, reach: float) -> Floats:
    """For ratios within e^{±reach}: the series' coefficients, then the powers of the rounded ratios."""
    side = math.ceil(reach / math.log(2) + 1) << _KEPT_BITS
    rounded = (np.arange(_CODE_OF_ONE - side, _CODE_OF_ONE + side + 1) << _DROPPED_BITS).view(np.float64)
    orders = np.arange(_TERMS)
    return np.concatenate([np.cumprod((exponent - orders) / (orders + 1)), rounded**exponent])


@intrinsic
def _looked_up(typing_context: Any, table: Any, shift: Any, rounded: Any) -> Any:
    """In each lane, the entry at `shift` plus the leading bits of the number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), LANES)
        codes = builder.lshr(builder.bitcast(values[2], words), words([_DROPPED_BITS] * LANES))
        origin = builder.gep(context.make_array(table)(context, builder, values[0]).data, [values[1]])
        vector = values[2]
        for lane in map(ir.IntType(32), range(LANES)):
            entry = builder.load(builder.gep(origin, [builder.extract_element(codes, lane)]))
            vector = builder.insert_element(vector, entry, lane)
        return vector

    return rounded(table, types.int64, rounded), lower


@section
def times_power(factor: Lanes, ratio: Lanes, limit: float, table: Floats) -> Lanes:
    """factor·ratio^exponent, for a ratio between 1/`limit` and `limit`."""
    if limit > 1 + _NEAR_ONE:
        # Veltkamp's splitting.
        scaled = ratio * lanes.spread(_SPLITTER)
        rounded = scaled - (scaled - ratio)
        factor = factor * _looked_up(table, ((len(table) + _TERMS) >> 1) - _CODE_OF_ONE, rounded)
        ratio = ratio / rounded
    excess, series = ratio - lanes.spread(1.0), lanes.spread(table[_TERMS - 1])
    for order in range(_TERMS - 2, -1, -1):
        series = lanes.multiply_add(series, excess, lanes.spread(table[order]))
    return lanes.multiply_add(series, factor * excess, factor)
