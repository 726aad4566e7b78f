"""Running seeded trials in blocks, and adding up what they found."""

import faulthandler
import time
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from solvers.numerics.clock import clock
from tests.campaign import journal
from tests.campaign.subjects import statement_of

Trial = Callable[[str, int], Iterator[str]]
_COLUMNS = (
    "trials",
    "true",
    "inexact",
    "undecided",
    "undefined",
    "no answer",
    "rejected",
    "limit",
    "failed",
    "seconds",
)
# A trial takes milliseconds. Compiling and waiting do not count towards the first limit. The second is for a
# block, and ends the process.
_SLOW_SECONDS, _STUCK_SECONDS = 10, 150


def _run_block(trial: Trial, subject: str, seeds: range, marker: Path) -> dict[str, Any]:
    counts, failures, undecided, began, slowest = Counter[str](), {}, [], time.process_time(), 0.0
    with (
        marker.open("wb", buffering=0) as running,
        warnings.catch_warnings(action="error", category=RuntimeWarning),
    ):
        for seed in seeds:
            # If a kernel kills the process, this file names the trial.
            running.seek(0)
            running.write(f"{subject} {seed}\n".encode())
            start, worked = clock(), time.process_time()
            try:
                counts.update(labels := list(trial(subject, seed)))
                undecided += [seed] * ("undecided" in labels)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                failures[seed] = f"{error!r} in {Path(place.filename).name}:{place.lineno}"
            slowest = max(slowest, seconds := min(clock() - start, time.process_time() - worked))
            if seconds > _SLOW_SECONDS:
                failures[seed] = f"took {seconds:.0f} s"
    marker.unlink()
    times = {"seconds": time.process_time() - began, "slowest": slowest}
    return {"trials": len(seeds), "counts": counts, "failures": failures, "undecided": undecided, **times}


def run(
    trial: Trial, subjects: Sequence[str], trials: int, seconds: float, path: Path, turn: int = 100
) -> None:
    """Bring each subject up to that many trials, in turns of `turn`, until the time is up."""
    ends, done = (
        time.monotonic() + seconds,
        {(block["subject"], block["first"]) for block in journal.read(path)},
    )
    faulthandler.enable()
    for first in range(0, trials, turn):
        for subject in subjects:
            if (subject, first) not in done and time.monotonic() < ends:
                faulthandler.dump_traceback_later(_STUCK_SECONDS, exit=True)
                block = _run_block(trial, subject, range(first, first + turn), path.with_suffix(".running"))
                faulthandler.cancel_dump_traceback_later()
                journal.append(path, subject=subject, first=first, **block)


def _print_table(blocks: list[dict[str, Any]], row_of: Callable[[str], str]) -> None:
    rows = defaultdict[str, Counter[str]](Counter)
    for block in blocks:
        own = {"trials": block["trials"], "failed": len(block["failures"]), "seconds": block["seconds"]}
        rows[row_of(block["subject"])].update(block["counts"] | own)
    for row, counts in sorted(rows.items()):
        print(f"{row:36}", *(f"{counts[column]:9,.0f}" for column in _COLUMNS))
    print()


def summarise(path: Path, expected: Collection[str] = ()) -> bool:
    """Print the totals, and the expected labels that no trial gave. Returns whether nothing failed."""
    blocks, labels = journal.read(path), Counter[str]()
    print(f"{'':36}", *(f"{column:>9}" for column in _COLUMNS))
    for row_of in str, statement_of, lambda _: "all":
        _print_table(blocks, row_of)
    for block in blocks:
        labels.update(block["counts"])
    print("; ".join(f"{label} {count:,}" for label, count in sorted(labels.items()) if label not in _COLUMNS))
    if expected:
        print("never reached:", "; ".join(sorted(set(expected) - set(labels))) or "none")
    print(f"slowest trial: {max((block['slowest'] for block in blocks), default=0):.2f} s")
    for block in blocks:
        for seed, failure in block["failures"].items():
            print(f"FAILED {block['subject']} {seed}: {failure}")
    return not any(block["failures"] for block in blocks)
