"""The whole command: on small models with its kernels cached, and on wide ones with none."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import certify
from benchmarks.common import CORPUS, certify_command, print_table, timed
from benchmarks.models import HARD, REFERENCE, shuffled

SMALL = Path(__file__).parents[2] / "examples" / "glass.uai", CORPUS / "bif" / "asia.bif"
# A model, a command, and how many runs to make from an empty cache.
WIDE = (
    *((name, "bounds", 1) for name in ("rfim64", "sk100", "labels80")),
    ("cube10", "bounds", 3),
    ("cube10", "marginals", 1),
)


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


def cold_rows(folder: Path, cases: Iterable[tuple[str, str, int]] = WIDE) -> Iterator[tuple[object, ...]]:
    for name, command, runs in cases:
        model = shuffled((REFERENCE | HARD)[name](seed=3))
        path = folder / (f"{name}.npz" if isinstance(model, certify.Ising) else f"{name}.uai")
        certify.write(model, path)
        for number in range(1, runs + 1):
            with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=f"{path}.{command}", CERTIFY_COMPILE_ALL=""):
                data, seconds = certify_command(command, path)
            yield name, f"`{command}`", number, seconds, np.median(np.subtract(data["upper"], data["lower"]))


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = "model", "`marginals` (s)", "`bounds` (s)", "`verify` (s)", "`import numba` (s)"
        print_table(header, warm_rows(Path(folder)))
        print_table(("model", "command", "run", "seconds", "width"), cold_rows(Path(folder)))
