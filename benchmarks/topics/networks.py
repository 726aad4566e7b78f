"""From a BIF file to all its marginals, beside pyAgrum."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import certify
from benchmarks.common import CORPUS, peer, print_table, timed


def _evidence(path: Path) -> dict[str, str]:
    """Every fifth variable of one sample."""
    names = (model := certify.read(path)).description
    states = list(enumerate(certify.sample(model, 1).states[0].tolist()))[::5]
    return {names.variable_name(variable): names.state_name(variable, state) for variable, state in states}


def _cells(path: Path, evidence: dict[str, str]) -> tuple[object, ...]:
    result, ours = timed(lambda: certify.marginals(certify.read(path), evidence=evidence or None), 5)
    answer = peer("pyagrum_marginals", path, json.dumps(evidence))
    if answer is None or "error" in answer:
        return 1e3 * ours, answer and answer["error"], ""
    for name, theirs in answer["marginals"].items():
        # It reads the tables in single precision.
        np.testing.assert_allclose(result.lower[name], theirs, atol=1e-3)
    return 1e3 * ours, 1e3 * answer["seconds"], round(ours / answer["seconds"], 2)


def rows() -> Iterator[tuple[object, ...]]:
    for path in sorted((CORPUS / "bif").glob("*.bif"), key=lambda path: -path.stat().st_size):
        yield path.stem, *_cells(path, {}), *_cells(path, _evidence(path))


def run() -> None:
    columns = "pyAgrum (ms)", "ratio"
    print_table(("network", "no evidence (ms)", *columns, "with evidence (ms)", *columns), rows())
