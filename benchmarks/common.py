"""What the topics share: the public files, timing, peers and tables."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

SHARED = Path(os.environ.get("CERTIFY_SHARED", Path(__file__).parents[2] / "shared"))
CORPUS = SHARED / "corpus"
# No figure may depend on which kernels happen to be cached. Only `start-up` times a first run.
os.environ["CERTIFY_COMPILE_ALL"] = "1"


def timed(call: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """The call's result, and its least wall time over the repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def certify_command(*arguments: object) -> tuple[dict[str, Any], float]:
    """The JSON that the command prints, and its wall time with start-up."""
    command = [sys.executable, "-m", "certify", *map(str, arguments), "--json"]
    process, seconds = timed(lambda: subprocess.run(command, capture_output=True, text=True, check=False))
    return json.loads(process.stdout), seconds


def peer(
    script: str, *arguments: object, environment: str = "CERTIFY_PEERS", timeout: float | None = None
) -> dict[str, Any] | None:
    """Run `benchmarks/peers/<script>.py` with the Python that the environment variable names, or with ours.

    A script's name starts with the package that it runs, and its last line of output is JSON. None means that
    the package is not installed.
    """
    if environment not in os.environ and find_spec(script.partition("_")[0]) is None:
        return None
    command = [
        os.environ.get(environment, sys.executable),
        str(Path(__file__).parent / "peers" / f"{script}.py"),
        *map(str, arguments),
    ]
    return json.loads(
        subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=timeout
        ).stdout.splitlines()[-1]
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as it is measured. Floats get three digits, and None reads "not run"."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (
            "not run" if cell is None else f"{cell:.3g}" if isinstance(cell, float) else cell for cell in row
        )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
