"""Proved numbers as text. Each is rounded in the direction that keeps it true."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from certify.check.core.interval import format_end, format_interval

_FOUR_DECIMALS, _LEAST_IN_DECIMALS = Decimal("0.0001"), 0.001


def at_most(value: float, digits: int = 3) -> str:
    return format_end(value, digits, upward=True)


def at_least(value: float, digits: int = 3) -> str:
    return format_end(value, digits, upward=False)


def ends(lower: float, upper: float, most_digits: int = 17) -> list[str]:
    """The two ends, with enough digits to show the width."""
    return format_interval(lower, upper, most_digits)[1:-1].split(", ")


def short_ends(lower: float, upper: float) -> list[str]:
    """A probability's ends at a length that lines up: four decimals, or two digits of a small one.

    >>> short_ends(0.64599, 0.64599), short_ends(0.00012345, 0.0002345), short_ends(0, 0)
    (['0.6459', '0.6460'], ['1.2e-4', '2.4e-4'], ['0', '0'])
    """
    if upper >= _LEAST_IN_DECIMALS:
        ways = (lower, ROUND_FLOOR), (upper, ROUND_CEILING)
        return [str(Decimal(end).quantize(_FOUR_DECIMALS, way)) for end, way in ways]
    return [f"{Decimal(end):e}" if Decimal(end) else "0" for end in (at_least(lower, 2), at_most(upper, 2))]


def bound_ends(lower: float, upper: float, best_lower: float, best_upper: float) -> list[str]:
    """A method's ends, each with enough digits to show how far it lies from the best interval's other end."""
    return [
        ends(lower, best_upper)[0] if math.isfinite(lower) else "-inf",
        ends(best_lower, upper)[1] if math.isfinite(upper) else str(upper),
    ]


def divided(lower: float, upper: float, least: float, most: float) -> tuple[float, float]:
    """Bounds on a number in [lower, upper], maybe infinite, over one in [least, most], which excludes 0."""
    if least == most and abs(least) == 1:
        return min(lower * least, upper * least) + 0.0, max(lower * least, upper * least) + 0.0
    quotients = [
        (end / divisor, not end or math.isinf(end)) for end in (lower, upper) for divisor in (least, most)
    ]
    return (
        min(q + 0.0 if exact else math.nextafter(q, -math.inf) for q, exact in quotients),
        max(q + 0.0 if exact else math.nextafter(q, math.inf) for q, exact in quotients),
    )


def free_energy(lower: float, upper: float, beta: float) -> tuple[float, float]:
    """Bounds on −log Z / β for β ≠ 0, which may have been rounded from a decimal."""
    spread = 0.0 if abs(beta) == 1 else math.ulp(beta)
    return divided(lower, upper, -beta - spread, -beta + spread)
