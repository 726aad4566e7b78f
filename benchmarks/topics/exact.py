"""The UAI 2014 models under default settings, and exact contraction beside pgmpy."""

import csv
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import certify
import solvers
from benchmarks.common import CORPUS, certify_command, peer, print_table, timed
from solvers import families


def _competition_rows() -> Iterator[tuple[object, ...]]:
    with (CORPUS / "references.tsv").open() as stream:
        rows = [row for row in csv.DictReader(stream, delimiter="\t") if row["model"].startswith("uai2014/")]
    for family in dict.fromkeys(row["model"].split("/")[1] for row in rows):
        runs, misses = [], []
        for row in (row for row in rows if row["model"].split("/")[1] == family):
            model = solvers.read(CORPUS / row["model"], evidence=CORPUS / row["evidence"])
            result = certify.log_z(model, time=10, memory="4G")
            runs.append(
                (
                    result.width,
                    result.seconds,
                    timed(lambda m=model, r=result: certify.verify(m, r.certificate))[1],
                )
            )
            if row["log_z"] and abs(
                min(max(float(row["log_z"]), result.lower), result.upper) - float(row["log_z"])
            ) > float(row["tolerance"]):
                misses.append(Path(row["model"]).stem)
        widths, seconds, checks = zip(*runs, strict=True)
        narrow = f"{sum(width < 1e-6 for width in widths)} of {len(widths)}"
        yield family, narrow, max(widths), max(seconds), max(checks), ", ".join(misses) or "none"


def _grid_rows(folder: Path) -> Iterator[tuple[object, ...]]:
    for side in 10, 20, 24:
        model = families.lattice((side, side), families.uniform(-0.5, 0.5), families.uniform(-0.25, 0.25))
        solvers.write(model, folder / "grid.npz")
        ours = statistics.median(
            timed(lambda m=model, s=seed: certify.log_z(m, seed=s))[1] for seed in range(9)
        )
        theirs = peer("pgmpy_exact", folder / "grid.npz") if side <= 20 else None
        yield (
            f"{side}×{side}",
            ours,
            certify_command("bounds", folder / "grid.npz")[1],
            theirs and theirs["seconds"],
        )


def run() -> None:
    header = "family", "width under 1e-6", "widest", "slowest (s)", "slowest verify (s)", "references missed"
    print_table(header, _competition_rows())
    with tempfile.TemporaryDirectory() as folder:
        print_table(("grid", "`log_z` (s)", "command (s)", "pgmpy (s)"), _grid_rows(Path(folder)))
