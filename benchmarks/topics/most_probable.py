"""Best states beside toulbar2, and ground states of spin glasses, with default settings."""

import lzma
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import certify
import solvers
from benchmarks.common import CORPUS, certify_command, peer, print_table, timed
from certify.check.most_probable.statement import log_weight
from solvers.models import Model

SETTLED = "hard/pdb1duw.uai.xz", "hard/pdb1kid.uai.xz", "hard/Segmentation_11.uai.xz"
OTHERS = "toulbar2/GeomSurf-7-gm256.uai", "toulbar2/1cb6.LG.xz", "toulbar2/pedigree9.uai"
ENERGIES = "gset/G11.txt", "gset/G50.txt", "dwave/chimera512_droplet_001.txt", "biqmac/g05_60.0"
_REPEATS = 3


def _beside_toulbar2() -> Iterator[tuple[object, ...]]:
    for name in SETTLED:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / Path(name).stem
            path.write_bytes(lzma.decompress((CORPUS / name).read_bytes()))
            model, reading = timed(partial(solvers.read, path), _REPEATS)
            runs = [peer("pytoulbar2_best", path) for _ in range(_REPEATS)]
            _, command = certify_command("most-probable", path)
        result, seconds = timed(partial(certify.most_probable, model), _REPEATS)
        _, replay = timed(partial(certify.verify, model, result.certificate), _REPEATS)
        theirs: list[object] = [None] * 3
        if best := min(filter(None, runs), key=lambda run: run["seconds"], default=None):
            same = log_weight(solvers.to_factor_graph(model), np.array(best["state"])).upper >= result.lower
            theirs = [best["reading"], best["seconds"], "yes" if same else "no"]
        yield path.stem, f"{result.lower:.6f}", result.width, reading, seconds, replay, command, *theirs


def _alone() -> Iterator[tuple[object, ...]]:
    models: dict[str, Model] = {
        "500×500 random fields": solvers.families.lattice((500, 500), 1.0, solvers.families.normal())
    }
    for name in (*OTHERS, *ENERGIES):
        models[Path(name).name] = solvers.read(
            CORPUS / name, convention="energy" if name in ENERGIES else None
        )
    for name, model in models.items():
        result = certify.most_probable(model)
        yield name, model.variable_count, f"{result.lower:.4f}", result.width, result.seconds


def run() -> None:
    ours = "read, s", "search, s", "verify, s", "command, s"
    theirs = "toulbar2: read, s", "search, s", "as good a state"
    print_table(("model", "log weight", "width", *ours, *theirs), _beside_toulbar2())
    print_table(("model", "variables", "log weight", "width", "seconds"), _alone())
