"""Every public call and command on tiny, usual and ten-times-usual models of five shapes."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import certify
import solvers
from benchmarks.common import certify_command, print_table, timed
from solvers import families
from solvers.models import Model
from solvers.numerics.clock import clock

SECONDS = 0.5
SAMPLES = 20
_AT_RISK: dict[str, Any] = {"risk": 1e-6, "time": SECONDS}
_WEAK: dict[str, Any] = {"J": families.normal(0, 0.4), "h": families.normal(0, 0.2)}


def _tree(parents: Any) -> Model:
    rng, count = np.random.default_rng(0), len(parents)
    children = np.arange(1, count + 1)
    return solvers.Ising.from_edges(
        parents, children, rng.normal(0, 0.4, count), rng.normal(0, 0.2, count + 1)
    )


# For each shape, a model of some size, and the tiny, usual and tenfold sizes.
SHAPES: dict[str, tuple[Callable[[int], Model], tuple[int, int, int]]] = {
    "grid": (lambda side: families.lattice((side, side), **_WEAK), (3, 100, 316)),
    "tree": (lambda n: _tree(np.random.default_rng(1).integers(np.arange(1, n))), (9, 10**4, 10**5)),
    "star": (lambda n: _tree(np.zeros(n - 1, int)), (9, 10**4, 10**5)),
    "dense": (lambda n: families.sherrington_kirkpatrick(n, 0.8, _WEAK["h"]), (6, 200, 632)),
    "states": (lambda states: families.potts((min(states, 10),) * 2, states, **_WEAK), (3, 30, 95)),
}


class Case:
    """A model, and what the calls need beside it."""

    def __init__(self, shape: str, size: int, folder: Path) -> None:
        self.model = SHAPES[shape][0](size)
        self.stem = folder / f"{shape}-{size}"
        self.data = np.random.default_rng(0).integers(
            self.model.cardinalities, size=(SAMPLES, self.model.variable_count)
        )

    def saved(self, extension: str) -> Path:
        if not (path := self.stem.with_suffix(extension)).exists():
            solvers.write(self.model, path)
        return path

    @cached_property
    def bounded(self) -> Any:
        return certify.log_z(self.model, time=SECONDS)

    @cached_property
    def probabilities(self) -> Any:
        return certify.marginals(self.model, time=SECONDS)

    @cached_property
    def likelihood(self) -> Any:
        return certify.log_likelihood(self.model, self.data, time=SECONDS)

    @cached_property
    def evidence(self) -> dict[int, int]:
        """Every tenth variable is observed."""
        return dict(list(enumerate(self.data[0].tolist()))[1::10])

    @cached_property
    def rival(self) -> Model:
        return solvers.scaled(self.model, beta=0.5)


CALLS: dict[str, Callable[[Case], Any]] = {
    "write": lambda case: case.saved(".uai"),
    "read": lambda case: solvers.read(case.saved(".uai")),
    "belief_propagation": lambda case: solvers.belief_propagation(case.model, time=SECONDS),
    "mean_field": lambda case: solvers.mean_field(case.model, time=SECONDS),
    "tree_reweighted": lambda case: solvers.tree_reweighted(case.model, time=SECONDS),
    "gibbs": lambda case: solvers.gibbs(case.model, time=SECONDS),
    "annealed_importance": lambda case: solvers.annealed_importance(case.model, time=SECONDS),
    "log_z": lambda case: case.bounded,
    "verify": lambda case: certify.verify(case.model, case.bounded.certificate),
    "marginals": lambda case: case.probabilities,
    "to_pandas": lambda case: case.probabilities.to_pandas(),
    "marginals(evidence=)": lambda case: certify.marginals(case.model, evidence=case.evidence, time=SECONDS),
    "moments": lambda case: certify.moments(case.model, time=SECONDS),
    "most_probable": lambda case: certify.most_probable(case.model, time=SECONDS),
    "sample": lambda case: certify.sample(case.model, SAMPLES, time=SECONDS),
    "audit": lambda case: certify.audit(case.model, time=SECONDS),
    "audit(samples=)": lambda case: certify.audit(case.model, samples=case.data, time=SECONDS),
    "convergence": lambda case: certify.convergence(case.model, time=SECONDS),
    "bp.strengths": lambda case: certify.bp.strengths(case.model),
    "bp.distance": lambda case: certify.bp.distance(case.model, time=SECONDS),
    "bp.distance_to_fixed_point": lambda case: certify.bp.distance_to_fixed_point(case.model, time=SECONDS),
    "bp.accuracy": lambda case: certify.bp.accuracy(case.model, time=SECONDS),
    "bp.local_stability": lambda case: certify.bp.local_stability(case.model, time=SECONDS),
    "bethe_optimum": lambda case: certify.bethe_optimum(case.model, time=SECONDS),
    "mean_field_optimum": lambda case: certify.mean_field_optimum(case.model, time=SECONDS),
    "decompose": lambda case: certify.regularity.decompose(case.model),
    "report": lambda case: certify.report(case.model, case.stem.with_suffix(".html"), time=SECONDS),
    "sweep": lambda case: certify.sweep(case.model, [1.0], time=SECONDS, workers=1),
    "log_likelihood": lambda case: case.likelihood,
    "by_row": lambda case: case.likelihood.by_row,
    "compare": lambda case: certify.compare(case.model, case.rival, case.data, time=SECONDS),
    "log_z(risk=)": lambda case: certify.log_z(case.model, **_AT_RISK),
    "marginals(risk=)": lambda case: certify.marginals(case.model, **_AT_RISK),
    "moments(risk=)": lambda case: certify.moments(case.model, **_AT_RISK),
}
# These add the same draws to calls that are timed above, so one shape will do.
ON_THE_GRID: dict[str, Callable[[Case], Any]] = {
    "audit(risk=)": lambda case: certify.audit(case.model, **_AT_RISK),
    "report(risk=)": lambda case: certify.report(case.model, case.stem.with_suffix(".html"), **_AT_RISK),
    "sweep(risk=)": lambda case: certify.sweep(case.model, [1.0], workers=1, **_AT_RISK),
    "log_likelihood(risk=)": lambda case: certify.log_likelihood(case.model, case.data, **_AT_RISK),
    "compare(risk=)": lambda case: certify.compare(case.model, case.rival, case.data, **_AT_RISK),
}


def _seconds(call: Callable[..., Any], *arguments: Any) -> str:
    """Without loading kernels. A dash stands for a model that the call refuses."""
    start = clock()
    try:
        call(*arguments)
    except certify.InputError:
        return "–"
    except certify.LimitReached:
        return f"{clock() - start:.2f}*"
    return f"{clock() - start:.2f}"


def time_calls(shape: str, folder: Path) -> None:
    cases = [Case(shape, size, folder) for size in SHAPES[shape][1]]
    calls = CALLS | ON_THE_GRID if shape == "grid" else CALLS
    rows = ([f"`{name}`", *(_seconds(call, case) for case in cases)] for name, call in calls.items())
    print_table([shape, "tiny", "usual", "tenfold"], rows)


def _cnf(count: int) -> str:
    rng = np.random.default_rng(0)
    variables = (np.arange(4 * count)[:, None] + [0, 1, 3]) % count + 1
    clauses = (variables * rng.choice([-1, 1], variables.shape)).tolist()
    return f"p cnf {count} {len(clauses)}\n" + "".join(f"{a} {b} {c} 0\n" for a, b, c in clauses)


def _wcsp(count: int) -> str:
    tables = (f"2 {v - 1} {v} 1 3\n0 0 0\n1 1 {v % 7}\n2 2 0\n" for v in range(1, count))
    return f"chain {count} 3 {count - 1} {10 * count}\n{'3 ' * count}\n" + "".join(tables)


def _bif(count: int) -> str:
    variables = (f"variable v{v} {{\n  type discrete [ 2 ] {{ yes, no }};\n}}\n" for v in range(count))
    tables = (
        f"probability ( v{v} | v{v - 1} ) {{\n  (yes) 0.9, 0.1;\n  (no) 0.3, 0.7;\n}}\n"
        for v in range(1, count)
    )
    return "network chain {\n}\n" + "".join(
        [*variables, "probability ( v0 ) {\n  table 0.5, 0.5;\n}\n", *tables]
    )


def time_inputs(folder: Path) -> None:
    """Each has as many variables as the grid of that side, or for `hopfield` about as many edges."""

    def reader(extension: str, text_of: Callable[[int], str], side: int) -> Callable[[], Model]:
        (path := folder / f"{side}.{extension}").write_text(text_of(side**2))
        return partial(solvers.read, path)

    def seconds(side: int) -> dict[str, str]:
        calls = {f"read .{kind}": reader(kind, text_of, side) for kind, text_of in texts.items()} | {
            "triangular": partial(families.triangular, (side, side), **_WEAK),
            "hard_core": partial(families.hard_core, (side, side)),
            "clock, 6 states": partial(families.clock, (side, side), 6, **_WEAK),
            "blume_capel": partial(families.blume_capel, (side, side), **_WEAK),
            "hopfield, 10 patterns": partial(families.hopfield, 2 * side, 10),
        }
        return {name: _seconds(call) for name, call in calls.items()}

    texts = {"cnf": _cnf, "wcsp": _wcsp, "bif": _bif}
    columns = [seconds(side) for side in SHAPES["grid"][1]]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table(["input", "tiny", "usual", "tenfold"], rows)


def _commands(case: Case) -> dict[str, list[object]]:
    model, limit = case.saved(".npz"), ["--time", SECONDS]
    data, certificate = case.stem.with_suffix(".npy"), case.stem.with_suffix(".cert")
    np.save(data, case.data)
    return {
        "solve": [model, *limit],
        "bounds": [model, *limit, "--certificate", certificate],
        "verify": [model, certificate],
        "marginals": [model, *limit],
        "moments": [model, *limit],
        "most-probable": [model, *limit],
        "sample": [model, *limit, "-o", case.stem.with_suffix(".csv")],
        "audit": [model, *limit],
        "convergence": [model, *limit],
        "optimum": [model, *limit],
        "report": [model, *limit, "-o", case.stem.with_suffix(".html")],
        "sweep": [model, *limit],
        "likelihood": [model, data, *limit],
        "compare": [model, model, data, *limit],
        "solve --method=gibbs": [model, *limit],
        "bounds --risk=1e-6": [model, *limit],
        "audit --samples": [data, model, *limit],
    }


def time_commands(size: int, folder: Path) -> None:
    commands = _commands(Case("grid", size, folder))
    rows = (
        [f"`{name}`", certify_command(*name.split(), *arguments)[1]] for name, arguments in commands.items()
    )
    print_table(["command", f"{size}×{size} grid"], rows)


def time_import() -> None:
    command = [sys.executable, "-c", "import certify"]
    print(f"\nimport certify: {timed(lambda: subprocess.run(command, check=True), 3)[1]:.3f} s")


def run() -> None:
    time_import()
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            time_calls(shape, Path(folder))
        time_inputs(Path(folder))
        for size in SHAPES["grid"][1][1:]:
            time_commands(size, Path(folder))
