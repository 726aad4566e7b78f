"""The entry point: it gives every command the reading options and `--json`, and maps errors to statuses."""

import gc
import inspect
import io
import sys
import traceback
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any

import click

from certify.api.results import to_json
from certify.check.core.errors import LimitReached
from certify.generate.interrupts import termination_as_interrupt, uninterrupted
from certify.present.cli import bounds, documents, likelihood, marginals, most_probable, propagation, sampling
from certify.present.cli.common import Outcome, Status, causes, lacks_memory
from certify.present.cli.parameters import Option, click_parameter, write_sections
from certify.present.cli.reading import Reading
from solvers.errors import IN_COMMAND, InputError

_COMMANDS: dict[str, Callable[..., Outcome]] = {
    "bounds": bounds.bounds_command,
    "verify": bounds.verify_command,
    "marginals": marginals.marginals_command,
    "moments": marginals.moments_command,
    "most-probable": most_probable.most_probable_command,
    "sample": sampling.sample_command,
    "audit": propagation.audit_command,
    "solve": propagation.solve_command,
    "convergence": propagation.convergence_command,
    "optimum": bounds.optimum_command,
    "report": documents.report_command,
    "sweep": documents.sweep_command,
    "likelihood": likelihood.likelihood_command,
    "compare": likelihood.compare_command,
}
_LEAST_ADDRESS_SPACE = 700 * 2**20
_JSON = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, Option("--json", help="Print the answer as JSON.")],
)


def _start_numba() -> None:
    from numba.core import entrypoints, event

    # No kernel uses another package's extension, and looking for them reads every package's metadata.
    entrypoints._already_initialized = True

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                print(
                    "Compiling kernels for this machine; later runs reuse them.", file=sys.stderr, flush=True
                )
            self.said = True

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def _run(command: Callable[..., Outcome], options: dict[str, Any], as_json: bool) -> Status:
    wording = IN_COMMAND.set(True)
    try:
        _require_room_to_start()
        _start_numba()
        outcome = command(**options)
    except (Exception, KeyboardInterrupt) as error:
        status, message = _explained(error)
        outcome = Outcome("", {"error": message}, status, message)
    finally:
        IN_COMMAND.reset(wording)
    with uninterrupted():
        if as_json or outcome.text:
            print(to_json(outcome.data) if as_json else outcome.text, flush=True)
        if outcome.error:
            print(f"certify: {outcome.error}", file=sys.stderr)
    return outcome.status


def _require_room_to_start() -> None:
    """With less, a library fails as it loads, and some of them end the process with status 1."""
    if sys.platform == "linux":
        import resource

        if 0 <= (allowed := resource.getrlimit(resource.RLIMIT_AS)[0]) < _LEAST_ADDRESS_SPACE:
            raise LimitReached(
                f"certify needs {_LEAST_ADDRESS_SPACE >> 20} MB of memory; ulimit -v allows {allowed >> 20}"
            )


def _explained(error: BaseException) -> tuple[Status, str]:
    if lacks_memory(error):
        return Status.UNDECIDED, "undecided: the machine ran out of memory"
    if isinstance(error, InputError):
        return Status.BAD_INPUT, str(error)
    if isinstance(error, LimitReached):
        return Status.UNDECIDED, f"undecided: {error}"
    if any(isinstance(cause, KeyboardInterrupt) for cause in causes(error)):
        return Status.UNDECIDED, "interrupted before there was an answer"
    return Status.OUR_FAULT, f"this is a fault in certify; please report it\n{traceback.format_exc()}"


class _Command(click.Command):
    """Presents the function's `reading` parameter as one option for each field of `Reading`."""

    def __init__(self, name: str, function: Callable[..., Outcome], shared: list[click.Parameter]) -> None:
        self._function = function
        own = [one for one in inspect.signature(function).parameters.values() if one.name != "reading"]
        parameters = [*map(click_parameter, own), *shared]
        super().__init__(name, params=parameters, callback=self._call, help=inspect.getdoc(function))

    def _call(self, as_json: bool, **options: Any) -> None:
        options["reading"] = Reading(**{field.name: options.pop(field.name) for field in fields(Reading)})
        raise click.exceptions.Exit(_run(self._function, options, as_json))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A script that asks for JSON gets it for a mistake in the command line too."""
        as_json = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except click.ClickException as error:
            if as_json:
                print(to_json({"error": error.format_message()}))
            raise

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_sections(self, ctx, formatter)


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """In the table's order, and not cut short."""
        rows = [(name, (command.help or "").partition("\n\n")[0]) for name, command in self.commands.items()]
        with formatter.section("Commands"):
            formatter.write_dl(rows)


def application() -> click.Group:
    shared = list(map(click_parameter, (_JSON, *inspect.signature(Reading).parameters.values())))
    group = _Commands(
        commands=[_Command(name, function, shared) for name, function in _COMMANDS.items()],
        help="Prove things about Ising models and discrete graphical models.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    return click.version_option(package_name="certify", message="certify %(version)s")(group)


class _Output:
    """A standard stream that may be closed, or on a full disk. Raising would end Python with status 1."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.lost = stream or io.StringIO(), stream is None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError:
            self.lost = True


def main() -> None:
    # Numba's imports leave many lasting objects. Scanning them as they pile up, and again at exit, would take
    # a third of a short command's time.
    gc.set_threshold(20_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A redirected stream on Windows has no β or ≈, and that must not lose the answer.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stdout, sys.stderr = answers, _ = _Output(sys.stdout), _Output(sys.stderr)
    try:
        with termination_as_interrupt():
            application()(prog_name="certify")
    except SystemExit as ending:
        answers.flush()
        if answers.lost and ending.code in (None, Status.DONE, Status.REFUTED):
            print("certify: the answer could not be written to stdout", file=sys.stderr)
            raise SystemExit(Status.UNDECIDED) from None
        raise
    finally:
        gc.freeze()
