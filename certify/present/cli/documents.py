"""The commands whose product is a file: a report, or the table and plot of a sweep."""

from concurrent.futures import BrokenExecutor, CancelledError
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import click

import certify
from certify.check.core.errors import LimitReached
from certify.present.cli.common import (
    CertificatePath,
    Memory,
    ModelPath,
    Outcome,
    Risk,
    Seed,
    Status,
    Threads,
    lacks_memory,
    method_names,
    status_line,
)
from certify.present.cli.parameters import Argument, Option
from certify.present.cli.reading import Reading
from solvers.errors import InputError
from solvers.output import require_outputs


def report_command(
    path: ModelPath,
    reading: Reading,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the page here; JSON if it ends in .json."),
    ] = None,
    time: Annotated[
        float, Option(metavar="SECONDS", help="Wall time for proving and writing together.")
    ] = 10.0,
    tolerance: Annotated[
        float, Option(metavar="T", help="The absolute error that the audit allows belief propagation.")
    ] = 1e-3,
    certificate: CertificatePath = None,
    memory: Memory = None,
    risk: Risk = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Write one self-contained page on what can be proved about a model. Ctrl-C writes what there is."""
    require_outputs([output, certificate], [path, *reading.files])
    if output and certificate and output.resolve() == certificate.resolve():
        raise InputError("the report and the certificate need different files")
    model = reading.read(path)
    with status_line() as show:
        result = certify.report(
            model,
            output,
            time=time,
            tolerance=tolerance,
            memory=memory,
            risk=risk,
            seed=seed,
            threads=threads,
            progress=show,
        )
    ending = (
        f"wrote {click.format_filename(output)}"
        if output
        else "for the full report, add -o FILE.html or --json"
    )
    return Outcome.about(result.model, f"{result}\n{ending}", result.to_dict()).saving(
        result.log_z.certificate.save, certificate
    )


def sweep_command(
    paths: Annotated[list[Path], Argument(metavar="MODEL...", help="The model files.")],
    reading: Reading,
    betas: Annotated[
        str | None,
        Option(metavar="A:B:N", help="N values of β from A to B, or a list such as 0.1,0.4; 1 by default."),
    ] = None,
    of: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only free-energy, energy or magnetisation; all by default."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.csv", help="Write each point here; a rerun resumes."),
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the bands: .png, .svg or .pdf.")] = None,
    certificates: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write each point's certificates here.")
    ] = None,
    time: Annotated[float, Option(metavar="SECONDS", help="Wall time for each point.")] = 10.0,
    width: Annotated[
        float | None, Option(metavar="W", help="Stop each bound on log Z once it is this narrow.")
    ] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="Working memory of each worker.")] = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Use only this method; may be repeated.")
    ] = None,
    size: Annotated[int | None, Option(metavar="N", help="Run one method at a fixed size.")] = None,
    risk: Risk = None,
    seed: Seed = 0,
    workers: Annotated[
        int | None, Option(metavar="N", help="Local processes; one a core by default.")
    ] = None,
    threads: Annotated[int | None, Option(metavar="N", help="Threads of each worker.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    worker_wait: Annotated[
        float, Option(metavar="SECONDS", help="Give up once it has had no worker for this long.")
    ] = 30.0,
) -> Outcome:
    """Prove bands on free energy, energy, entropy, specific heat, magnetisation and susceptibility."""
    from certify.present.views.sweep import plot_format

    require_outputs([output, plot], [*paths, *reading.files])
    if plot:
        plot_format(plot)
        if output and plot.resolve() == output.resolve():
            raise InputError("--plot and --output name the same file")
    if betas is not None and reading.beta != 1:
        raise InputError("give --betas or --beta, not both")
    with status_line() as show:
        result = certify.sweep(
            list(dict.fromkeys(paths)),
            reading.beta if betas is None else betas,
            of=method_names(of),
            output=output,
            certificates=certificates,
            reading=asdict(reading) | {"beta": 1.0},
            time=time,
            width=width,
            memory=memory,
            methods=method_names(method),
            size=size,
            risk=risk,
            seed=seed,
            workers=workers,
            threads=threads,
            scheduler=scheduler,
            worker_wait=worker_wait,
            progress=lambda step: show(str(step)),
        )
    statuses = {_status_of(failure.error) for failure in result.failures}
    if result.interrupted or (width is not None and any(p.log_z.width > width for p in result.points)):
        statuses.add(Status.UNDECIDED)
    gravest = (
        status for status in (Status.OUR_FAULT, Status.BAD_INPUT, Status.UNDECIDED) if status in statuses
    )
    return Outcome(str(result), result.to_dict(), next(gravest, Status.DONE)).saving(
        result.plot, plot if result.points else None
    )


def _status_of(error: BaseException) -> Status:
    if lacks_memory(error):
        return Status.UNDECIDED
    if isinstance(error, InputError):
        return Status.BAD_INPUT
    lost = isinstance(error, BrokenExecutor | CancelledError | LimitReached | OSError)
    return Status.UNDECIDED if lost or type(error).__module__.startswith("distributed") else Status.OUR_FAULT
