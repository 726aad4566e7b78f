"""Values that the two free energies of an Ising model certainly reach.

A search in floats proposes each spin's belief, as a field, and Arb gives the value there. That refutes
an upper bound that is below it, and confirms a lower bound that is not above it.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from flint import arb, ctx

from solvers.numerics.arrays import Floats
from tests.campaign.cases import Spins

# Past this size a field or coupling is as good as infinite.
_SATURATED = 45.0
_BITS = 900
_MOST_CORNERS = 512


def _numbers(spins: Spins) -> tuple[Floats, Floats]:
    J = np.zeros((len(spins.h),) * 2)
    for (i, j), coupling in zip(spins.edges, spins.J, strict=True):
        J[i, j] = J[j, i] = float(coupling)
    return J, np.array(list(map(float, spins.h)))


def _corners(count: int) -> Floats:
    """All of them, or a sample if there are too many."""
    numbers = np.random.default_rng(0).choice(2**count, min(2**count, _MOST_CORNERS), replace=False)
    return 1.0 - 2 * (np.sort(numbers)[:, None] >> np.arange(count) & 1)


def _polished(point: Floats, step: Callable[[Floats], tuple[Floats, Floats]]) -> Floats:
    """Newton's method for a fixed point. `step` gives the map's image and its Jacobian."""
    with suppress(np.linalg.LinAlgError):
        for _ in range(40):
            image, jacobian = step(point)
            if not np.abs(image - point).max(initial=0) > 1e-14 * (1 + np.abs(point).max(initial=0)):
                break
            point = point + np.linalg.solve(np.eye(len(point)) - jacobian, image - point)
    return point


@np.errstate(all="ignore")
def mean_field_points(spins: Spins) -> list[Floats]:
    """The best of the climbs from the corners of the cube, before and after polishing."""
    J, h = _numbers(spins)
    means = _corners(len(h))
    fields = means.copy()
    for spin in list(range(len(h))) * 12:
        fields[:, spin] = means @ J[spin] + h[spin]
        means[:, spin] = np.tanh(fields[:, spin])
    sizes = np.minimum(np.abs(fields), _SATURATED)
    values = (means * (means @ J / 2 + h) + np.logaddexp(sizes, -sizes) - sizes * np.abs(means)).sum(axis=1)
    best = fields[values.argmax()]

    def step(point: Floats) -> tuple[Floats, Floats]:
        return J @ np.tanh(point) + h, J / np.cosh(point) ** 2

    return [best, _polished(best, step), _polished(-best, step)]


@np.errstate(all="ignore")
def bethe_points(spins: Spins) -> list[Floats]:
    """Belief propagation from the best state, before and after polishing. It is optimal on a ferromagnet."""
    J, h = _numbers(spins)
    corners, (senders, receivers) = _corners(len(h)), J.nonzero()
    aligned = (corners * (corners @ np.sign(J) + np.sign(h))).sum(axis=1)
    couplings, arrivals = J[senders, receivers], 1.0 * (np.arange(len(h))[:, None] == receivers)
    feeds = 1.0 * ((senders[:, None] == receivers) & (receivers[:, None] != senders))

    def passed(cavities: Floats) -> Floats:
        plus, minus = cavities + couplings, cavities - couplings
        return (np.logaddexp(plus, -plus) - np.logaddexp(minus, -minus)) / 2

    def step(cavities: Floats) -> tuple[Floats, Floats]:
        slopes = (np.tanh(cavities + couplings) - np.tanh(cavities - couplings)) / 2
        return h[senders] + feeds @ passed(cavities), feeds * slopes

    cavities = corners[aligned.argmax()][senders] * (np.abs(J).sum() + np.abs(h).sum())
    for _ in range(15):
        cavities = h[senders] + feeds @ passed(cavities)
    return [h + arrivals @ passed(point) for point in (cavities, _polished(cavities, step))]


def _chances(fields: Floats) -> list[arb]:
    fields = np.clip(np.nan_to_num(fields), -_SATURATED, _SATURATED)
    # The smaller chance is a float, so that both are exact.
    rare = (1 / (1 + np.exp(2 * np.abs(fields)))).tolist()
    return [1 - arb(p) if field > 0 else arb(p) for p, field in zip(rare, fields, strict=True)]


def _entropy(*chances: arb) -> arb:
    with ctx.workprec(128):
        return -sum(p * p.log() for p in chances)


def _spin_terms(spins: Spins, chances: list[arb]) -> arb:
    return spins.offset + sum(
        h * (2 * p - 1) + _entropy(p, 1 - p) for h, p in zip(spins.h, chances, strict=True)
    )


def mean_field_value(spins: Spins, fields: Floats) -> arb:
    chances = _chances(fields)
    pairs = zip(spins.edges, spins.J, strict=True)
    return _spin_terms(spins, chances) + sum(
        J * (2 * chances[i] - 1) * (2 * chances[j] - 1) for (i, j), J in pairs
    )


def bethe_value(spins: Spins, fields: Floats) -> arb:
    """Each edge takes the table with these margins whose odds ratio is e^4J."""
    chances = _chances(fields)
    total, entropies = _spin_terms(spins, chances), [_entropy(p, 1 - p) for p in chances]
    with ctx.workprec(_BITS):
        for (i, j), J in zip(spins.edges, spins.J, strict=True):
            p, q = chances[i], chances[j] if J > 0 else 1 - chances[j]
            excess = arb(float(np.expm1(4 * min(abs(float(J)), _SATURATED))))
            linear = 1 + excess * (p + q)
            both = (
                2 * (1 + excess) * p * q / (linear + (linear**2 - 4 * excess * (1 + excess) * p * q).sqrt())
            )
            table = both, p - both, q - both, 1 - p - q + both
            total += abs(J) * (1 - 2 * (table[1] + table[2])) + _entropy(*table) - entropies[i] - entropies[j]
    return total
