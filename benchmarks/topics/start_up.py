"""The whole command: on small models with its kernels cached, and on wide ones with none."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import certify
from benchmarks.common import CORPUS, certify_command, print_table, timed
from benchmarks.models import HARD, REFERENCE, shuffled

SMALL = Path(__file__).parents[2] / "examples" / "glass.uai", CORPUS / "bif" / "asia.bif"
WIDE = "rfim64", "cube10", "sk100", "labels80"


def warm_rows(folder: Path) -> Iterator[tuple[object, ...]]:
    def seconds(*arguments: object) -> float:
        return statistics.median(certify_command(*arguments)[1] for _ in range(5))

    for model in SMALL:
        saving = model, "--certificate", folder / "certificate"
        yield (
            model.name,
            *(seconds(command, *saving) for command in ("marginals", "bounds")),
            seconds("verify", model, saving[-1]),
            timed(partial(subprocess.run, [sys.executable, "-c", "import numba"]), 3)[1],
        )


def cold_rows(folder: Path, runs: int = 3) -> Iterator[tuple[object, ...]]:
    for name in WIDE:
        model = shuffled((REFERENCE | HARD)[name](seed=3))
        path = folder / (f"{name}.npz" if isinstance(model, certify.Ising) else f"{name}.uai")
        certify.write(model, path)
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / name), CERTIFY_COMPILE_ALL=""):
            answers = [certify_command("bounds", path) for _ in range(runs)]
        yield name, *(cell for data, seconds in answers for cell in (seconds, data["upper"] - data["lower"]))


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = "model", "`marginals` (s)", "`bounds` (s)", "`verify` (s)", "`import numba` (s)"
        print_table(header, warm_rows(Path(folder)))
        runs = (cell for which in ("first", "second", "third") for cell in (f"{which} run (s)", "width"))
        print_table(("model", *runs), cold_rows(Path(folder)))
