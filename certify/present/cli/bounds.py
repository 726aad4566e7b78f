"""The commands that prove an interval on one number, and the one that replays a certificate."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import certify
from certify.present.cli.common import (
    CertificatePath,
    Memory,
    ModelPath,
    Outcome,
    Risk,
    Seed,
    Status,
    Threads,
    Time,
    Width,
    method_names,
    proved,
    status_line,
)
from certify.present.cli.parameters import Argument, Option
from certify.present.cli.reading import Reading
from solvers.options import checked_choice
from solvers.output import require_outputs


def bounds_command(
    path: ModelPath,
    reading: Reading,
    time: Time = 10.0,
    width: Width = None,
    risk: Risk = None,
    memory: Memory = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Use only this method; may be repeated.")
    ] = None,
    size: Annotated[
        int | None, Option(metavar="N", help="Run one method at a fixed size, for a repeatable result.")
    ] = None,
    start: Annotated[
        Path | None, Option(metavar="FILE", help="A state or beliefs to start the lower bound from.")
    ] = None,
    certificate: CertificatePath = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Prove an interval that holds log Z. Ctrl-C gives the best one so far."""
    require_outputs([certificate], [path, *reading.files, start])
    model = reading.read(path)
    with status_line() as show:
        result = certify.log_z(
            model,
            time=time,
            width=width,
            risk=risk,
            memory=memory,
            methods=method_names(method),
            size=size,
            start=start,
            seed=seed,
            threads=threads,
            progress=lambda step: show(str(step)),
        )
    return proved(model, result, certificate, width)


def optimum_command(
    path: ModelPath,
    reading: Reading,
    of: Annotated[str, Option(metavar="bethe|mean-field", help="The free energy to maximise.")] = "bethe",
    solver: Annotated[
        str | None, Option(metavar="NAME", help="newton, the default, or scs, ecos, clarabel or highs.")
    ] = None,
    sweeps: Annotated[
        int | None, Option(metavar="N", help="On a ferromagnet, also prove how near N sweeps come.")
    ] = None,
    time: Time = 10.0,
    memory: Memory = None,
    certificate: CertificatePath = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Prove an interval on the Bethe or mean-field optimum, and where possible a box around a maximiser."""
    bethe = checked_choice(of, "--of", ("bethe", "mean-field")) == "bethe"
    require_outputs([certificate], [path, *reading.files])
    model = reading.read(path)
    optimum = certify.bethe_optimum if bethe else certify.mean_field_optimum
    result = optimum(
        model, solver=solver, sweeps=sweeps, time=time, memory=memory, seed=seed, threads=threads
    )
    outcome = proved(model, result, certificate)
    return replace(outcome, data=outcome.data | {"variable_names": model.description.variable_names})


def verify_command(
    path: ModelPath,
    certificate: Annotated[Path, Argument(help="The certificate file.")],
    reading: Reading,
    time: Annotated[float | None, Option(metavar="SECONDS", help="Give up after this long.")] = None,
    memory: Memory = None,
    threads: Threads = None,
    reference: Annotated[
        bool, Option("--reference", help="Use the slow second checker, on Arb balls. For log Z only.")
    ] = False,
) -> Outcome:
    """Replay a certificate against the model, with no solver."""
    model = reading.read(path)
    try:
        statement = certify.verify(
            model, certificate, time=time, memory=memory, threads=threads, reference=reference
        )
    except certify.Rejected as error:
        return Outcome.about(
            model, f"rejected: {error}", {"verified": False, "error": str(error)}, Status.REFUTED
        )
    return Outcome.about(model, f"verified: {statement}", {"verified": True, **statement.to_dict()})
