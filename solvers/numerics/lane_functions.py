"""A polynomial and the exponential on vectors of eight floats. Each gives the same bits on every machine."""

from solvers.numerics.compiled import helper
from solvers.numerics.elementary import EXP_SERIES, LOG2_HIGH, LOG2_INVERSE, LOG2_LOW, ROUNDER
from solvers.numerics.lanes import Lanes, larger, multiply_add, spread, times_power_of_two


@helper
def lane_polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """For an even number of coefficients, highest first, as two chains that the processor can overlap."""
    square, odd, even = x * x, spread(coefficients[0]), spread(coefficients[1])
    for k in range(2, len(coefficients), 2):
        odd = multiply_add(odd, square, spread(coefficients[k]))
        even = multiply_add(even, square, spread(coefficients[k + 1]))
    return multiply_add(odd, x, even)


@helper
def lane_exp(x: Lanes) -> Lanes:
    """e^x for x ≤ 0, within `rounding.FUNCTION_ERROR`. Below −700 it stays at e^−700."""
    x = larger(x, spread(-700.0))
    shifted = multiply_add(x, spread(LOG2_INVERSE), spread(ROUNDER))
    exponent = shifted - spread(ROUNDER)
    rest = multiply_add(exponent, spread(-LOG2_LOW), multiply_add(exponent, spread(-LOG2_HIGH), x))
    return times_power_of_two(lane_polynomial(EXP_SERIES, rest), shifted)
