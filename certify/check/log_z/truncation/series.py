"""The functions of a field that summing a spin out needs, from short Taylor series.

With |r| ≤ 0.347 the exponential's tail is below 1e-11 of its value, and with z ≤ 1/3 that of 2·atanh z is
below 1.1e-11. Rounding adds under 1e-14, so SERIES_ERROR bounds the absolute error of both functions, also
when the argument has been rounded a few times.
"""

import math

from certify.check.log_z.truncation.tables import Record, Store, charge, length_of
from solvers.numerics.compiled import helper, routine
from solvers.numerics.lane_functions import lane_polynomial
from solvers.numerics.lanes import (
    LANES,
    Lanes,
    larger,
    largest,
    load,
    magnitude,
    multiply_add,
    spread,
    store,
    times_power_of_two,
    with_sign,
)

SERIES_ERROR = 2.0**-34
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(9, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(19, 0, -2))
_LOG2 = float.fromhex("0x1.62e42fefa39efp-1")
_ROUNDER = 1.5 * 2.0**52


@helper
def _exp(x: Lanes) -> Lanes:
    """e^x for x ≤ 0. Below −40 it stays at e^−40."""
    x = larger(x, spread(-40.0))
    shifted = multiply_add(x, spread(1 / _LOG2), spread(_ROUNDER))
    rest = multiply_add(shifted - spread(_ROUNDER), spread(-_LOG2), x)
    return times_power_of_two(lane_polynomial(_EXP_SERIES, rest), shifted)


@helper
def _softplus(x: Lanes) -> Lanes:
    """log(1 + e^x) for x ≤ 0, as 2·atanh(e^x / (2 + e^x))."""
    power = _exp(x)
    ratio = power / (power + spread(2.0))
    return ratio * lane_polynomial(_ATANH_SERIES, ratio * ratio)


@routine
def sum_out(space: Store, field: Record, weight: float, sign: float, centre: float) -> None:
    """Replace the field F by sign·w·log 2cosh(F/w) − centre·F. At w = 0 the first term is sign·|F|."""
    slots, state, start, length = space.slots, space.states[0], field.start, length_of(field)
    peak, slope = spread(0.0), spread(-2 / weight)
    for place in range(start, start + length, LANES):
        given = load(slots, place)
        value = magnitude(given)
        if weight:
            value = multiply_add(_softplus(value * slope), spread(weight), value)
        store(slots, place, multiply_add(given, spread(-centre), value * spread(sign)))
        peak = larger(peak, value)
    state.error += weight * SERIES_ERROR
    charge(state, length * (7 if weight else 1), 3 * largest(peak))


@routine
def fill_tanh(space: Store, target: Record, field: Record, weight: float) -> None:
    """Set a table of the same scope to tanh(F/w), within SERIES_ERROR, which the caller must pay."""
    slots, source, start, one = space.slots, field.start, target.start, spread(1.0)
    for offset in range(0, length_of(field), LANES):
        given = load(slots, source + offset)
        power = _exp(magnitude(given) * spread(-2 / weight))
        store(slots, start + offset, with_sign((one - power) / (one + power), given))
    charge(space.states[0], 4 * length_of(field), 0.0)
