"""What commands share: options, exit statuses, and the shape of an answer."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any

from certify.present.cli.parameters import Argument, Option
from solvers.errors import InputError

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="The model file.")]
Time = Annotated[float, Option(metavar="SECONDS", help="Wall time for search and check together.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="Working memory, such as 500M; 4G by default.")]
Threads = Annotated[int | None, Option(metavar="N", help="Threads to use; all cores by default.")]
Width = Annotated[
    float | None, Option(metavar="W", help="Stop once this narrow; exit with 3 if that is not reached.")
]
Risk = Annotated[
    float | None,
    Option(metavar="R", help="Allow this chance, such as 1e-9, of a wrong answer; narrow it by sampling."),
]
Seed = Annotated[int, Option(metavar="N", help="Seed of the randomised search.")]
CertificatePath = Annotated[Path | None, Option(metavar="OUT", help="Write the certificate here.")]


class Status(IntEnum):
    DONE = 0
    REFUTED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    OUR_FAULT = 70


@dataclass(frozen=True)
class Outcome:
    """An answer for people and the same for `--json`. `data` may hold NumPy arrays and infinities."""

    text: str
    data: dict[str, Any]
    status: Status = Status.DONE
    error: str = ""

    def saving(self, save: Callable[[Path], object], path: Path | None) -> "Outcome":
        """Write a file if that was asked for. If it cannot be written, the answer is still given."""
        try:
            if path:
                save(path)
        except InputError as error:
            return Outcome(self.text, self.data | {"error": str(error)}, Status.BAD_INPUT, str(error))
        return self

    @classmethod
    def about(cls, model: Any, text: str, data: dict[str, Any], status: Status = Status.DONE) -> "Outcome":
        """An answer that also says how the model was read."""
        reading = model.reading
        return cls(f"{text}\nmodel: {'; '.join(reading)}", {**data, "reading": reading}, status)


def proved(model: Any, result: Any, certificate: Path | None, width: float | None = None) -> Outcome:
    """Save the certificate if that was asked for, and answer with the intervals."""
    status = Status.UNDECIDED if width is not None and result.width > width else Status.DONE
    return Outcome.about(model, str(result), result.to_dict(), status).saving(
        result.certificate.save, certificate
    )


def method_names(given: list[str] | None) -> list[str] | None:
    """`--method` may be repeated, and each may list several."""
    return ",".join(given).split(",") if given else None


@contextmanager
def status_line() -> Iterator[Any]:
    """Yield a function that shows one line of progress on stderr: in place on a terminal, else sparingly."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("working") as status:
            yield lambda line: status.update(Text(line))
        return
    last = time.monotonic()

    def show(line: str) -> None:
        nonlocal last
        if time.monotonic() - last >= 1:
            print(line, file=sys.stderr, flush=True)
            last = time.monotonic()

    yield show


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that were being handled when it was raised."""
    while error is not None:
        yield error
        error = error.__context__


def lacks_memory(error: BaseException) -> bool:
    """Loaders and threads have their own words for it."""
    signs = "failed to map segment", "Cannot allocate memory", "can't start new thread", "bad_alloc"
    return any(
        isinstance(cause, MemoryError)
        or (
            isinstance(cause, ImportError | OSError | RuntimeError)
            and any(sign in str(cause) for sign in signs)
        )
        for cause in causes(error)
    )
