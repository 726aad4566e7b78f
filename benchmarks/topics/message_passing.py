"""Parallel belief propagation through the public call, beside pyGMs, PGMax and the memory's own speed."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import solvers
from benchmarks.common import peer, print_table, timed
from benchmarks.models import shuffled
from solvers import families
from solvers.models import FactorGraph, Ising, Model
from solvers.numerics.compiled import available_threads, in_parallel

SWEEPS = 200
DAMPING = 0.3
# pyGMs runs about this many updates, in 8 to `SWEEPS` sweeps.
PEER_UPDATES = 2 * 10**7
STATES = 16
COUPLINGS, FIELDS = families.uniform(-1, 1), families.uniform(-0.25, 0.25)
# The least that an update moves: its message in and out, and half of its edge's coupling, and a short index.
ISING_BYTES = 8 + 8 + 4 + 2
# Half of a table, and a message in and out.
TABLE_BYTES = 8 * STATES**2 // 2 + 2 * 8 * STATES


@cache
def bandwidth() -> float:
    """Bytes a second, read plus written, when every core negates its share of a 512 MB array in place."""
    shares = np.array_split(np.ones(2**26), available_threads())
    return 2**30 / timed(lambda: in_parallel(lambda x: np.negative(x, out=x), shares, len(shares)), 5)[1]


def _solve(model: Model, sweeps: int, **options: Any) -> Any:
    return solvers.belief_propagation(model, max_iterations=sweeps, tolerance=0, **options).marginals


def _peer_seconds(
    model: Model, script: str, environment: str, sweeps: int, arrays: dict[str, Any]
) -> float | None:
    """The peer's time for a sweep, after checking that it computes what we do."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "model.npz"), Path(folder, "marginals.npy")
        np.savez(source, **arrays)
        answer = peer(script, source, sweeps, output, environment=environment)
        if answer is None:
            return None
        np.testing.assert_allclose(np.load(output), _solve(model, sweeps), atol=1e-8)
        return answer["seconds"] / sweeps


def _row(name: str, model: Model, updates: int, least_bytes: int, theirs: float | None) -> list[object]:
    tracemalloc.start()
    solvers.belief_propagation(model, max_iterations=40, tolerance=1e-300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    call = partial(_solve, model, SWEEPS)
    plain, damped = (timed(partial(call, damping=damping), 3)[1] for damping in (0.0, DAMPING))
    alone = timed(partial(call, threads=1))[1]
    rate = updates * SWEEPS / plain
    compared = [None, None] if theirs is None else [updates / theirs, rate * theirs / updates]
    share = f"{rate * least_bytes / bandwidth():.0%}"
    return [name, rate, *compared, damped / plain, alone / plain, share, round(peak / updates)]


def ising_row(name: str, model: Ising) -> list[object]:
    peer_sweeps = min(max(PEER_UPDATES // (2 * len(model.J)), 8), SWEEPS)
    arrays = {"i": model.i, "j": model.j, "J": model.J, "h": model.h}
    theirs = _peer_seconds(model, "pygms_bp", "CERTIFY_PEERS", peer_sweeps, arrays)
    return _row(name, model, 2 * len(model.J), ISING_BYTES, theirs)


def table_row() -> list[object]:
    grid, rng = families.lattice((100, 100)), np.random.default_rng(0)
    count, edges = len(grid.h), len(grid.J)
    fields, tables = rng.normal(size=(count, STATES)), rng.normal(size=(edges, STATES, STATES))
    scopes = np.append(np.arange(count), np.column_stack([grid.i, grid.j]))
    model = FactorGraph.from_flat(
        [STATES] * count, [1] * count + [2] * edges, scopes, np.append(fields, tables), log=True
    )
    arrays = {"i": grid.i, "j": grid.j, "fields": fields, "tables": tables}
    theirs = _peer_seconds(model, "pgmax_bp", "CERTIFY_PGMAX", 20, arrays)
    return _row("100×100 grid, 16 states", model, 2 * edges, TABLE_BYTES, theirs)


def ising_rows() -> Iterator[list[object]]:
    for shape in ((64, 64), (230, 310), (37, 1500), (1000, 1000), (31, 40, 53)):
        yield ising_row(f"{'×'.join(map(str, shape))} grid", families.lattice(shape, COUPLINGS, FIELDS))
    yield ising_row("150×170 torus", families.torus((150, 170), COUPLINGS, FIELDS))
    yield ising_row("230×310 grid, shuffled", shuffled(families.lattice((230, 310), COUPLINGS, FIELDS)))
    yield ising_row("230×310 grid, strong", families.lattice((230, 310), families.uniform(-3, 3), FIELDS))
    for count, degree in ((20_000, 5), (500_000, 3)):
        graph = families.random_regular(count, degree, COUPLINGS, FIELDS)
        yield ising_row(f"random {degree}-regular, {count:,} spins", graph)


def other_rows() -> Iterator[list[object]]:
    grid, dense = (
        families.lattice((1000, 1000), COUPLINGS, FIELDS),
        families.sherrington_kirkpatrick(2000, h=0.1),
    )
    for name, model, solve in (
        ("BP, 1000×1000", grid, solvers.belief_propagation),
        ("tree-reweighted, 1000×1000", grid, solvers.tree_reweighted),
        ("sequential mean field, 1000×1000", grid, solvers.mean_field),
        ("sequential mean field, 2000 spins, dense", dense, solvers.mean_field),
    ):
        short, long = (timed(partial(solve, model, max_iterations=k, tolerance=0), 2)[1] for k in (2, 22))
        yield [name, round(1e3 * short), 1e3 * (long - short) / 20]


def run() -> None:
    print(f"{available_threads()} cores; memory bandwidth {bandwidth() / 1e9:.0f} GB/s")
    columns = ["updates a second", "the peer's", "ratio", "time damped", "time on one thread"]
    columns += ["of the bandwidth limit", "bytes a directed edge"]
    print_table(["Ising, beside pyGMs", *columns], ising_rows())
    print_table(["tables, beside PGMax", *columns], [table_row()])
    print_table(["solver", "call with 2 sweeps, ms", "each further sweep, ms"], other_rows())
