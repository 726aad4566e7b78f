"""Tiny random models, each with the exact numbers that its user meant."""

import tempfile
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq
from numpy.random import Generator

import solvers
from solvers.models import FactorGraph, Ising, Model, to_factor_graph
from tests.generate.log_z.battery import cases as battery
from tests.generate.logic import structured


class Spins(NamedTuple):
    """An Ising model in Arb numbers."""

    edges: list[tuple[int, int]]
    J: list[arb]
    h: list[arb]
    offset: arb


class Case(NamedTuple):
    """`terms` are the scopes and exact log tables that were meant. `model` is within its slack of them."""

    model: Model
    terms: list[tuple[Sequence[int], Any]]
    spins: Spins | None = None


def _exact(number: Any) -> arb:
    return arb(fmpq(*number.as_integer_ratio())) if isinstance(number, Fraction) else arb(float(number))


def _of_spins(model: Model, i: Any, j: Any, J: Any, h: Any, offset: Any) -> Case:
    edges = list(zip(i.tolist(), j.tolist(), strict=True))
    spins = Spins(edges, list(map(_exact, J)), list(map(_exact, h)), _exact(offset))
    terms: list[Any] = [((), [spins.offset]), *(((v,), [-x, x]) for v, x in enumerate(spins.h))]
    return Case(
        model, terms + [(edge, [x, -x, -x, x]) for edge, x in zip(edges, spins.J, strict=True)], spins
    )


def as_stored(model: Model) -> Case:
    if isinstance(model, Ising):
        return _of_spins(model, model.i, model.j, model.J, model.h, model.offset)
    tables = [(model.scope(f).tolist(), model.log_table(f).ravel()) for f in range(model.factor_count)]
    return Case(model, [(scope, list(map(_exact, logs))) for scope, logs in [((), [model.offset]), *tables]])


def _edges(rng: Generator, least: int = 2, density: float = 0.75) -> tuple[int, Any, Any]:
    count = int(rng.integers(least, 7))
    return count, *battery._random_edges(rng, count, density)


def disguised(rng: Generator, i: Any, j: Any, J: Any, h: Any) -> Case:
    flips = rng.choice([1, rng.choice([-1, 1])], len(h))
    return as_stored(Ising.from_edges(i, j, J * flips[i] * flips[j], h * flips))


def _nearly_one(rng: Generator) -> float:
    return 1 + rng.choice([-1, 0, 1]) * 10 ** rng.uniform(-16, -2)


def _faint_fields(rng: Generator, count: int) -> Any:
    return rng.random(count) * rng.choice([0, 1e-300, 1e-15, 1e-9, 1e-4])


def glass(rng: Generator) -> Case:
    (count, i, j), scale = _edges(rng), 10 ** rng.uniform(-2, 1)
    h = rng.normal(0, scale, count) * rng.choice([0, 0.1, 1])
    return as_stored(Ising.from_edges(i, j, rng.normal(0, scale, len(i)), h, offset=rng.normal()))


def ferromagnet(rng: Generator) -> Case:
    (count, i, j), scale = _edges(rng), 10 ** rng.uniform(-2, 1)
    return disguised(rng, i, j, scale * rng.random(len(i)), rng.random(count) * rng.choice([0, 0.1, 1]))


def extreme_spins(rng: Generator) -> Case:
    """Sizes at which exp, tanh or a sum saturates, underflows or cancels."""
    count, i, j = _edges(rng, 1)
    scales = rng.choice([5e-324, 1e-308, 1e-160, 1e-17, 1e-8, 1, 19, 37, 177, 354, 709, 1e6, 1e16, 1e99], 3)
    signs, spread = [1, rng.choice([-1, 1])], rng.choice([0, 1e-15, 0.1])
    J, h = (
        rng.choice(scales, n) * rng.choice(signs, n) * (1 + spread * rng.random(n)) for n in (len(i), count)
    )
    return as_stored(Ising.from_edges(i, j, J, h * rng.integers(2), offset=rng.choice([0, 0, -1e9, 1e18])))


def critical_mean_field(rng: Generator) -> Case:
    """λ_max(J) is nearly 1, where I − J is singular."""
    count, i, j = _edges(rng, density=1.0)
    J = [np.ones(len(i)), rng.random(len(i)), rng.normal(0, 1, len(i))][rng.integers(3)]
    top = np.linalg.eigvalsh(Ising.from_edges(i, j, J, np.zeros(count)).dense_couplings())[-1]
    return disguised(rng, i, j, J / top * _nearly_one(rng), _faint_fields(rng, count))


def critical_bethe(rng: Generator) -> Case:
    """A complete graph at the coupling where belief propagation's fixed point splits."""
    count, i, j = _edges(rng, 4, 1.0)
    return disguised(rng, i, j, np.arctanh(1 / (count - 2)) * _nearly_one(rng), _faint_fields(rng, count))


def low_rank(rng: Generator) -> Case:
    """Nearly repeated rows and eigenvalues."""
    count, i, j = _edges(rng, 3, 1.0)
    patterns = rng.choice([-1.0, 1.0], (count, rng.integers(1, 3)))
    J = (patterns @ patterns.T)[i, j] * rng.normal(0, 0.5) + rng.normal(0, 10 ** rng.uniform(-17, -3), len(i))
    return as_stored(Ising.from_edges(i, j, J, patterns[:, 0] * rng.choice([0, 1e-9, 0.3])))


def weak_spins(rng: Generator) -> Case:
    """The eigenvalues of J span less than 1, from nearly nothing to nearly that, under fields of any size."""
    count, i, j = _edges(rng, density=1.0)
    J = rng.normal(rng.choice([0, 0, -3, 3]), 1, len(i))
    span = np.ptp(np.linalg.eigvalsh(Ising.from_edges(i, j, J, np.zeros(count)).dense_couplings()))
    J *= rng.choice([1e-160, 1e-9, 0.01, 0.1, 0.3, 0.6, 0.98]) / span
    model = Ising.from_edges(i, j, J, rng.normal(0, 1, count) * rng.choice([0, 0.3, 1, 1, 20, 1e16], count))
    return as_stored(to_factor_graph(model) if rng.random() < 0.2 else model)


def decimal_spins(rng: Generator) -> Case:
    (count, i, j), unit = _edges(rng), Fraction(10) ** int(rng.choice([-4, -3, -3, -1, 3])) / 10
    least = rng.choice([0, -9999])
    J, h = ([unit * int(k) for k in rng.integers(least, 9999, n)] for n in (len(i), count))
    return _of_spins(Ising.from_edges(i, j, J, h, offset=unit), i, j, J, h, unit)


def stated_slack(rng: Generator) -> Case:
    return at_edge_of_slack((glass, ferromagnet)[rng.integers(2)], rng)


def at_edge_of_slack(family: "Family", rng: Generator) -> Case:
    """What was meant lies at the very edge of a slack that is far larger than any rounding."""
    model, slack = family(rng).model, 2.0 ** -int(rng.integers(2, 30))
    assert isinstance(model, Ising)
    meant = [Fraction(x) for x in (*model.h, model.offset)]
    meant[rng.choice([0, -1])] += Fraction(slack) * int(rng.choice([-1, 1]))
    stored = to_factor_graph(model) if rng.random() < 0.3 else model
    return _of_spins(stored.with_slack(slack), model.i, model.j, model.J, meant[:-1], meant[-1])


def _tables(rng: Generator, entries: Callable[[int], Any]) -> tuple[Any, list[Any]]:
    states = rng.choice([[2], [2, 3], [1, 2, 3, 4]][rng.integers(3)], rng.integers(3, 5))
    most_arity = rng.integers(2, 4)
    arities = rng.choice([0, 1, 2, 2, 2, 2, most_arity, most_arity], rng.integers(2, 8))
    scopes = [rng.permutation(len(states))[:arity].tolist() for arity in arities]
    return states, [(scope, entries(int(np.prod(states[scope])))) for scope in scopes]


def _log_tables(rng: Generator, scale: float, zeros: float) -> Case:
    def entries(size: int) -> Any:
        return np.where(rng.random(size) < zeros, -np.inf, rng.normal(0, scale, size))

    return as_stored(FactorGraph(*_tables(rng, entries), log=True))


def tables(rng: Generator) -> Case:
    return _log_tables(rng, 10 ** rng.uniform(-2, 1), 0.0)


def zeros(rng: Generator) -> Case:
    return _log_tables(rng, rng.choice([0, 1, 1]), rng.uniform(0.05, 0.35))


def extreme_tables(rng: Generator) -> Case:
    return _log_tables(rng, rng.choice([1e-300, 1e-16, 40, 140, 700, 1e5, 1e17, 1e98]), rng.choice([0, 0.1]))


def decimal_file(rng: Generator) -> Case:
    """A UAI file, whose decimals are the truth."""
    reach, share = rng.choice([1, 1, 30, 300]), rng.choice([0, 0.15])

    def entries(size: int) -> list[str]:
        digits = rng.integers(1, 1000, size) * (rng.random(size) >= share)
        return [f"{k}e{e}" for k, e in zip(digits, rng.integers(-reach, reach, size) - 2, strict=True)]

    states, factors = _tables(rng, entries)
    lines = [["MARKOV"], [len(states)], states, [len(factors)], *([len(s), *s] for s, _ in factors)]
    lines += [[len(table), *table] for _, table in factors]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.uai"
        path.write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
        model = solvers.read(path)
    logs = {text: Fraction(text) for _, table in factors for text in table}
    logs = {text: _exact(weight).log() if weight else arb("-inf") for text, weight in logs.items()}
    return Case(model, [(scope, [logs[text] for text in table]) for scope, table in factors])


def clauses(rng: Generator) -> Case:
    return as_stored(structured.formula(rng, int(rng.integers(4, 9)), int(rng.integers(3, 26))))


def gates(rng: Generator) -> Case:
    """Rare causes make the signed sums cancel."""
    if rng.random() < 0.2:
        return as_stored(structured.noisy_max(rng, 2))
    return as_stored(structured.diagnosis(rng, 3, rarity=10 ** rng.uniform(-14, -0.3)))


def conditionals(rng: Generator) -> Case:
    return as_stored(structured.network(rng, 5, 2, int(rng.choice([3, 8, 13, 17])), int(rng.integers(3))))


def from_battery(rng: Generator) -> Case:
    """The test suite's families, of up to nine variables."""
    return as_stored(battery.FAMILIES[rng.choice(list(battery.FAMILIES))](rng))


Family = Callable[[Generator], Case]
SPINS: tuple[Family, ...] = (
    *(glass, ferromagnet, extreme_spins, critical_mean_field, critical_bethe),
    *(low_rank, decimal_spins, stated_slack),
)
STRUCTURED: tuple[Family, ...] = (clauses, gates, conditionals, zeros, extreme_tables, decimal_file)
ALL: tuple[Family, ...] = (*SPINS, tables, zeros, extreme_tables, decimal_file, from_battery)
