"""The commands that take a data file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import certify
from certify.present.cli.common import (
    Memory,
    ModelPath,
    Outcome,
    Risk,
    Seed,
    Status,
    Threads,
    Time,
    method_names,
)
from certify.present.cli.parameters import Argument, Option
from certify.present.cli.reading import Reading
from solvers.errors import InputError
from solvers.output import require_outputs

DataPath = Annotated[Path, Argument(metavar="DATA", help="Delimited text or .npy, a row a sample.")]
Columns = Annotated[
    str | None, Option(metavar="V,...", help="The variable of each column; leave a gap to ignore one.")
]
Header = Annotated[
    bool | None, Option(help="Whether the first row names the columns, where it could be either.")
]
Indices = Annotated[bool | None, Option(help="Whether the cells number the states from 0.")]
Counts = Annotated[
    str | None, Option(metavar="NAME", help="The column of counts: its heading, first, last or none.")
]
DataComments = Annotated[
    str | None, Option(metavar="skip|data", help="What the data's lines that start with # or % are.")
]
Methods = Annotated[list[str] | None, Option(metavar="NAME", help="Use only this method; may be repeated.")]


def columns_of(text: str | None) -> list[str | None] | None:
    return None if text is None else [word.strip() or None for word in text.split(",")]


def likelihood_command(
    path: ModelPath,
    data: DataPath,
    reading: Reading,
    columns: Columns = None,
    header: Header = None,
    indices: Indices = None,
    counts: Counts = None,
    data_comments: DataComments = None,
    time: Time = 10.0,
    width: Annotated[
        float | None, Option(metavar="W", help="Stop once the total is known this well.")
    ] = None,
    certificate: Annotated[
        Path | None, Option(metavar="OUT", help="Write the certificate of the model's log Z here.")
    ] = None,
    memory: Memory = None,
    method: Methods = None,
    risk: Risk = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Prove an interval that holds the log-likelihood of a data file, missing cells included."""
    require_outputs([certificate], [path, data, *reading.files])
    model = reading.read(path)
    result = certify.log_likelihood(
        model,
        data,
        columns=columns_of(columns),
        header=header,
        indices=indices,
        counts=counts,
        data_comments=data_comments,
        time=time,
        width=width,
        memory=memory,
        methods=method_names(method),
        risk=risk,
        seed=seed,
        threads=threads,
    )
    missed = width is not None and result.width > width
    return Outcome.about(
        model, str(result), result.to_dict(), Status.UNDECIDED if missed else Status.DONE
    ).saving(result.log_z.certificate.save, certificate)


def compare_command(
    first: Annotated[Path, Argument(metavar="FIRST", help="A model file.")],
    second: Annotated[Path, Argument(metavar="SECOND", help="Another.")],
    data: DataPath,
    reading: Reading,
    second_fields: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fields of the second model; --fields is for the first."),
    ] = None,
    second_convention: Annotated[
        str | None,
        Option(metavar="NAME", help="The second model's, if it differs; `none` if it has none."),
    ] = None,
    second_table_order: Annotated[
        str | None, Option(metavar="NAME", help="The second model's; --table-order is for the first.")
    ] = None,
    columns: Columns = None,
    header: Header = None,
    indices: Indices = None,
    counts: Counts = None,
    data_comments: DataComments = None,
    time: Time = 10.0,
    certificate: Annotated[
        Path | None,
        Option(metavar="OUT", help="Write the certificate of the first model's log Z here."),
    ] = None,
    second_certificate: Annotated[Path | None, Option(metavar="OUT", help="And the second's.")] = None,
    memory: Memory = None,
    method: Methods = None,
    risk: Risk = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Prove that the first model gives the data a better or a worse likelihood than the second."""
    if reading.fields and not second_fields and second_convention != "none":
        raise InputError("--fields is for the first model; give --second-fields too, if only the same file")
    require_outputs([certificate, second_certificate], [first, second, data, second_fields, *reading.files])
    if certificate and second_certificate and certificate.resolve() == second_certificate.resolve():
        raise InputError("the two certificates need different files")
    other = replace(reading, fields=second_fields, convention=second_convention or reading.convention)
    if second_convention == "none":
        other = Reading(
            reading.evidence,
            beta=reading.beta,
            miscounts=reading.miscounts,
            evidence_format=reading.evidence_format,
            fields=second_fields,
        )
    models = {
        "first": reading.read(first),
        "second": replace(other, table_order=second_table_order).read(second),
    }
    result = certify.compare(
        *models.values(),
        data,
        columns=columns_of(columns),
        header=header,
        indices=indices,
        counts=counts,
        data_comments=data_comments,
        time=time,
        memory=memory,
        methods=method_names(method),
        risk=risk,
        seed=seed,
        threads=threads,
    )
    readings = {name: model.reading for name, model in models.items()}
    lines = [str(result), *(f"{name} model: {'; '.join(notes)}" for name, notes in readings.items())]
    status = Status.UNDECIDED if result.verdict == "undecided" else Status.DONE
    outcome = Outcome("\n".join(lines), result.to_dict() | {"reading": readings}, status)
    outcome = outcome.saving(result.first.log_z.certificate.save, certificate)
    return outcome.saving(result.second.log_z.certificate.save, second_certificate)
