"""The command that draws exact samples."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import certify
from certify.present.cli.common import Memory, ModelPath, Outcome, Threads, Time, method_names
from certify.present.cli.parameters import Option
from certify.present.cli.reading import Reading
from solvers.errors import InputError
from solvers.output import atomic_write, require_outputs, spreadsheet_text

if TYPE_CHECKING:
    from certify.api.sampling.exact import Samples

_ENTRIES_AT_A_TIME = 2**18


def sample_command(
    path: ModelPath,
    reading: Reading,
    count: Annotated[int, Option("--count", "-n", metavar="N", help="How many samples.")] = 10,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Write them here: .csv with names, or .npy of indices."
        ),
    ] = None,
    time: Time = 10.0,
    memory: Memory = None,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Only exact, counting, lumping, truncation, quadratic or mini-bucket; repeatable.",
        ),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same samples.")] = 0,
    threads: Threads = None,
) -> Outcome:
    """Draw independent exact samples, or exit with 3 and a forecast if too few draws are accepted."""
    if output and output.suffix.lower() not in (".csv", ".npy"):
        raise InputError(f"--output must end in .csv or .npy, and {output} does not")
    require_outputs([output], [path, *reading.files])
    model = reading.read(path)
    samples = certify.sample(
        model, count, time=time, seed=seed, memory=memory, methods=method_names(method), threads=threads
    )
    if output:
        _save(samples, output)
        return Outcome.about(
            model, f"{samples.summary}\nwritten to {output}", samples.facts() | {"output": str(output)}
        )
    rest = "" if samples.fits_in_print else "\n--output or --json gives them whole"
    return Outcome.about(model, f"{samples}{rest}", samples.facts() | {"states": samples.states})


def _save(samples: "Samples", path: Path) -> None:
    import numpy as np

    with atomic_write(path) as stream:
        if path.suffix.lower() == ".npy":
            np.save(stream, samples.states)
        else:
            with io.TextIOWrapper(stream, "utf-8", newline="") as text:
                _write_rows(samples, text)


def _write_rows(samples: "Samples", text: TextIO) -> None:
    import csv

    import numpy as np

    def cell(name: str) -> str:
        return name if name.lstrip("-").isdecimal() else spreadsheet_text(name)

    names, states = samples.description, samples.states
    writer, variables = csv.writer(text, lineterminator="\n"), range(states.shape[1])
    writer.writerow(cell(names.variable_name(variable)) for variable in variables)
    counts = states.max(axis=0, initial=0) + 1
    cells = np.array([cell(names.state_name(v, s)) for v in variables for s in range(counts[v])], object)
    firsts, rows = np.cumsum(counts) - counts, _ENTRIES_AT_A_TIME // (len(counts) + 1) + 1
    for start in range(0, len(states), rows):
        writer.writerows(cells[firsts + states[start : start + rows]].tolist())
