"""The commands that run the solvers, and that judge them."""

from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import certify
import certify.bp
import solvers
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
    status_line,
)
from certify.present.cli.likelihood import Columns, Counts, DataComments, Header, Indices, columns_of
from certify.present.cli.parameters import Option
from certify.present.cli.reading import Reading
from solvers.errors import InputError
from solvers.options import checked_choice
from solvers.output import require_outputs

_SOLVERS = {
    "bp": "belief_propagation",
    "mean-field": "mean_field",
    "trw": "tree_reweighted",
    "gibbs": "gibbs",
    "ais": "annealed_importance",
}
_SHOWN_VARIABLES = 20
_SHOWN_STATES = 8
_STATUSES = {"proven": Status.DONE, "refuted": Status.REFUTED, "undecided": Status.UNDECIDED}


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


def _first_marginals(estimate: Any) -> list[str]:
    from solvers.display.markup import state_name, variable_name

    model, count = estimate.model, estimate.model.variable_count
    lines = []
    for variable, row in enumerate(estimate.marginals[:_SHOWN_VARIABLES]):
        shown = "  ".join(
            f"{state_name(model, variable, state)} ({probability:.6g})"
            for state, probability in enumerate(row[:_SHOWN_STATES])
        )
        lines.append(
            f"  {variable_name(model, variable)}: {shown}{' ...' if len(row) > _SHOWN_STATES else ''}"
        )
    if count > _SHOWN_VARIABLES:
        lines.append(f"  ... and {count - _SHOWN_VARIABLES:,} more; --json and --mar give them all")
    return ["marginals:", *lines]


def solve_command(
    path: ModelPath,
    reading: Reading,
    method: Annotated[str, Option(metavar="NAME", help="bp, mean-field, trw, gibbs or ais.")] = "bp",
    schedule: Annotated[
        str | None, _option("NAME", "parallel, sequential, residual or residual-bound.")
    ] = None,
    start: Annotated[str | None, _option("NAME", "ones, uniform or random.")] = None,
    damping: Annotated[
        float | None, _option("D", "The share of the old message that an update keeps.")
    ] = None,
    max_iterations: Annotated[int | None, _option("N", "The most sweeps to run; 1000 by default.")] = None,
    tolerance: Annotated[
        float | None,
        _option("T", "The change that counts as none, 1e-9; or the standard error to reach, 0.01."),
    ] = None,
    chains: Annotated[int | None, _option("N", "Independent chains, for gibbs and ais.")] = None,
    temperatures: Annotated[int | None, _option("N", "For gibbs; 1 turns tempering off.")] = None,
    time: Annotated[float | None, _option("SECONDS", "Stop sweeping after this long.")] = None,
    mar: Annotated[Path | None, _option("OUT", "Write the marginals as a .MAR file.")] = None,
    pr: Annotated[Path | None, _option("OUT", "Write log10 Z as a .PR file.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Estimate log Z and the marginals by message passing or sampling. Nothing here is proved."""
    from solvers.formats.results import write_mar, write_pr

    method = checked_choice(method, "--method", _SOLVERS)
    require_outputs([mar, pr], [path, *reading.files])
    if mar and pr and mar.resolve() == pr.resolve():
        raise InputError("--mar and --pr need different files")
    chosen = {
        "start": start,
        "chains": chains,
        "temperatures": temperatures,
        "schedule": schedule,
        "damping": damping,
        "max_iterations": max_iterations,
        "tolerance": tolerance,
    }
    options = {name: value for name, value in chosen.items() if value is not None}
    solve = getattr(solvers, _SOLVERS[method])
    for name in sorted(options.keys() - signature(solve).parameters.keys()):
        raise InputError(f"--{name} does not apply to --method {method}")
    if pr and temperatures == 1:
        raise InputError("--pr needs log Z, which chains at one temperature do not give")
    model = reading.read(path)
    estimate = solve(model, seed=seed, time=time, threads=threads, **options)
    marginals = _first_marginals(estimate) if estimate.has_marginals else []
    outcome = Outcome.about(model, "\n".join([repr(estimate), *marginals]), estimate.to_dict())
    outcome = outcome.saving(lambda file: write_mar(file, estimate.marginals), mar)
    return outcome.saving(lambda file: write_pr(file, estimate.log_z), pr)


def convergence_command(
    path: ModelPath,
    reading: Reading,
    tolerance: Annotated[
        float,
        Option(metavar="T", help="Count the sweeps that bring log beliefs this near their limit."),
    ] = 1e-9,
    levels: Annotated[int, Option(metavar="N", help="Depth of the Bethe-tree condition.")] = 10,
    merge: Annotated[
        bool, Option(help="Join repeated tables of a binary pairwise model, as `certify solve` does.")
    ] = True,
    stability: Annotated[
        bool, Option("--stability", help="Also run BP and estimate its local stability (no proof).")
    ] = False,
    time: Annotated[float, Option(metavar="SECONDS", help="Wall time for the search.")] = 10.0,
    memory: Memory = None,
    certificate: CertificatePath = None,
    threads: Threads = None,
) -> Outcome:
    """Prove that belief propagation converges to a unique fixed point. Exit 3 if that stays undecided."""
    require_outputs([certificate], [path, *reading.files])
    model = reading.read(path)
    result = certify.convergence(
        model, tolerance=tolerance, levels=levels, merge=merge, time=time, memory=memory, threads=threads
    )
    text, data = str(result), result.to_dict()
    if stability and result.conditions:
        diagnostic = certify.bp.local_stability(model, time=time, memory=memory)
        text, data = f"{text}\n{diagnostic}", data | {"local_stability": diagnostic.to_dict()}
    status = Status.DONE if result.proven else Status.UNDECIDED
    return Outcome.about(model, text, data, status).saving(result.certificate.save, certificate)


def audit_command(
    path: ModelPath,
    reading: Reading,
    beliefs: Annotated[
        Path | None,
        Option(metavar="FILE", help="Marginals: .MAR, Merlin or libDAI output, CSV, JSON or .npy."),
    ] = None,
    log_z: Annotated[str | None, Option(metavar="X", help="A natural log of Z, or a .PR file.")] = None,
    samples: Annotated[
        Path | None, _option("FILE", "Independent samples: delimited text or .npy, a row each.")
    ] = None,
    tolerance: Annotated[float, Option(metavar="T", help="The absolute error allowed.")] = 1e-3,
    false_alarm: Annotated[
        float, Option(metavar="P", help="The chance allowed of refuting true samples.")
    ] = 1e-6,
    columns: Columns = None,
    header: Header = None,
    indices: Indices = None,
    counts: Counts = None,
    data_comments: DataComments = None,
    block: Annotated[
        str | None,
        Option(metavar="NAME", help="Which set of marginals, in libDAI output with several."),
    ] = None,
    time: Time = 10.0,
    memory: Memory = None,
    risk: Risk = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Decide whether another tool's answers are right; with none given, audit belief propagation.

    Exits with 0 if they are proven, 1 if refuted, and 3 if undecided. Samples are never proven.
    """
    model = reading.read(path)
    with status_line():
        result = certify.audit(
            model,
            beliefs=beliefs,
            log_z=log_z,
            samples=samples,
            false_alarm=false_alarm,
            columns=columns_of(columns),
            header=header,
            indices=indices,
            counts=counts,
            data_comments=data_comments,
            tolerance=tolerance,
            time=time,
            memory=memory,
            risk=risk,
            seed=seed,
            threads=threads,
            block=block,
            decimal=reading.decimal,
        )
    data = result.to_dict() | {"variable_names": model.description.variable_names}
    return Outcome.about(model, str(result), data, _STATUSES[result.verdict])
