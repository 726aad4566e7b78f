"""The commands for marginals, pairs and events, and for moments."""

import math
from fractions import Fraction
from typing import Annotated, Any

import certify
from certify.present.cli.common import (
    CertificatePath,
    Memory,
    ModelPath,
    Outcome,
    Risk,
    Seed,
    Threads,
    Time,
    Width,
    method_names,
    proved,
    status_line,
)
from certify.present.cli.parameters import Option
from certify.present.cli.reading import Reading
from solvers.errors import InputError
from solvers.options import canonical_name
from solvers.output import require_outputs


def marginals_command(
    path: ModelPath,
    reading: Reading,
    time: Time = 10.0,
    width: Width = None,
    risk: Risk = None,
    memory: Memory = None,
    variable: Annotated[
        list[str] | None,
        Option(metavar="V,...", help="Spend the time on these variables; may be repeated."),
    ] = None,
    pair: Annotated[
        list[str] | None,
        Option(metavar="U,V", help="Also bound this pair, or all `edges`; may be repeated."),
    ] = None,
    event: Annotated[
        list[str] | None,
        Option(
            metavar="V=S,...|V=S,...",
            help="Also bound this event, given what follows the bar; may be repeated.",
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only this route, such as exact or walk-tree; repeatable."),
    ] = None,
    certificate: CertificatePath = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Prove intervals that hold the marginals. Ctrl-C gives the best ones so far."""
    require_outputs([certificate], [path, *reading.files])
    model = reading.read(path)
    with status_line() as show:
        result = certify.marginals(
            model,
            time=time,
            width=width,
            risk=risk,
            memory=memory,
            variables=_words(",".join(variable)) if variable else None,
            pairs=_pairs(model, pair or []),
            events=[_event(text) for text in event or ()],
            methods=method_names(method),
            seed=seed,
            threads=threads,
            progress=lambda step: show(str(step)),
        )
    return proved(model, result, certificate, width)


def moments_command(
    path: ModelPath,
    reading: Reading,
    of: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="energy (the default), magnetisation, or count of true variables.",
        ),
    ] = None,
    count: Annotated[
        list[str] | None,
        Option(metavar="V,V=S,...", help="Count these variables where true, or in that state; repeatable."),
    ] = None,
    term: Annotated[
        list[str] | None,
        Option(metavar="W*V=S,...", help="Add the weight W where all these states hold; repeatable."),
    ] = None,
    time: Time = 10.0,
    width: Width = None,
    risk: Risk = None,
    memory: Memory = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="Use only this method for log Z; repeatable.")
    ] = None,
    size: Annotated[int | None, Option(metavar="N", help="Run one method at a fixed size.")] = None,
    certificate: CertificatePath = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Outcome:
    """Prove intervals on the mean and variance of the energy, the magnetisation, a count or another sum."""
    if of is not None and (count or term):
        raise InputError("give --of, or your own sum with --count and --term, not both")
    require_outputs([certificate], [path, *reading.files])
    counted = _words(",".join(count)) if count else []
    terms = [*(_assignment(word) if "=" in word else word for word in counted), *map(_weighted, term or ())]
    model = reading.read(path)
    result = certify.moments(
        model,
        terms or ("energy" if of is None else of),
        time=time,
        width=width,
        risk=risk,
        memory=memory,
        methods=method_names(method),
        size=size,
        seed=seed,
        threads=threads,
    )
    return proved(model, result, certificate, width)


def _weighted(text: str) -> tuple[dict[str, str], Fraction]:
    """The weight stays the decimal that was typed."""
    from solvers.formats.tokens import number

    word, star, rest = text.partition("*")
    if not star or "=" in word:
        return _assignment(text), Fraction(1)
    value = number(word.strip().encode(errors="replace"))
    # The range keeps an absurd exponent from being written out in full.
    if not (math.isfinite(value) and abs(value) > 1e-300):
        raise InputError(f"a term starts with a weight other than zero, as in 2.5*3=1,4=0; not {text!r}")
    return _assignment(rest), Fraction(word)


def _assignment(text: str) -> dict[str, str]:
    if "|" in text or not all("=" in word for word in _words(text)):
        raise InputError(f"a term's states are written as in 3=1,4=0, and not as {text!r}")
    return _event(text)[0]


def _pairs(model: Any, texts: list[str]) -> list[Any]:
    from certify.api.marginals.questions import pair_indices
    from solvers.models.names import Index

    pairs: list[Any] = []
    for text in texts:
        if canonical_name(text) == "edges":
            pairs += [(Index(u), Index(v)) for u, v in pair_indices(model, "edges").tolist()]
        elif len(ends := _words(text)) == 2:
            pairs.append(ends)
        else:
            raise InputError(f"--pair takes two variables, as in 3,7, or `edges`; not {text!r}")
    return pairs


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _event(text: str) -> list[dict[str, str]]:
    parts = [[item.partition("=") for item in _words(part)] for part in text.split("|")]
    if len(parts) > 2 or not all(equals for items in parts for _, equals, _ in items):
        raise InputError(f"an event is written as in 3=1,4=0|7=1, and not as {text!r}")
    assignments = [{name.strip(): state.strip() for name, _, state in items} for items in parts]
    if list(map(len, assignments)) != list(map(len, parts)):
        raise InputError(f"{text!r} names a variable twice")
    return assignments
