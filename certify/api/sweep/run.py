"""`certify.sweep`: hand out the points that are not done yet, and record each as it comes back."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from certify.api.options import Evidence, share_of
from certify.api.results import risk_taken
from certify.api.sweep.cluster import cluster
from certify.api.sweep.inputs import checked_settings, grid_of, named_sources
from certify.api.sweep.journal import CertificateFolder, Journal
from certify.api.sweep.point import Point, PointOptions, PointTask, measure
from certify.api.sweep.processes import LocalProcesses
from certify.api.sweep.result import Failure, SweepProgress, SweepResult
from certify.check.core.errors import LimitReached
from certify.check.core.limits import Limits
from certify.generate.interrupts import termination_as_interrupt
from solvers.errors import InputError
from solvers.formats import read
from solvers.formats.evidence import observed
from solvers.formats.options import Options
from solvers.models import Model, require_model, scaled
from solvers.numerics.clock import clock
from solvers.numerics.compiled import available_threads
from solvers.options import checked_seed

# Tasks that wait in an executor of unknown size. Each keeps its model in memory.
_MOST_WAITING = 1024
_LEAST_SHARE_OF_MEMORY = 2**29
_SECONDS_TO_START, _TINY_BITS = 0.5, 25


def sweep(
    models: Any,
    betas: Any,
    *,
    evidence: Evidence = None,
    of: str | Iterable[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    certificates: str | os.PathLike[str] | None = None,
    reading: Mapping[str, Any] | None = None,
    time: float = 10.0,
    width: float | None = None,
    risk: float | None = None,
    memory: Any = None,
    methods: str | Iterable[str] | None = None,
    size: int | None = None,
    seed: int | None = 0,
    workers: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    worker_wait: float = 30.0,
    progress: Callable[[SweepProgress], object] | None = None,
) -> SweepResult:
    """Prove bands on log Z and on the thermodynamic quantities, for each model at each β.

    Ctrl-C returns the points so far. A model that cannot be read, or a point whose local worker dies, goes
    into `failures`, and the rest go on; if it is the only model, `InputError` is raised. Zeros stay zeros at
    β = 0, and a model with zeros is refused a negative β.

    Each row of `output` holds the model's digest, the settings and a checksum. A name that a spreadsheet
    would take for a formula or a number is written after an apostrophe. With a `risk` it has the further
    columns `risk`, for the row's share, and `proved_log_z_lower` and so on. A later run may have other models
    and other β, and treats the file's rows thus:

    - One for this model and β is used, unless it was cut short, `certificates` has no file for it, or its
      share of the risk is now too large. One of release 0.1.0 has [-inf, inf] for the last three bands.
    - Those for other names or other β are kept in the file, and left out of the result.
    - Those for a different model under this name make that model fail.
    - If any was edited, or made with another `of`, time, width, memory, method, size or seed, the file is
      refused and left alone.

    Args:
        models: a model or a path, a list of them, or a mapping from names to them.
        betas: numbers, or text such as "0.1:0.5:9" for nine values from 0.1 to 0.5. Commas join several.
        of: "energy" for it, the entropy and the specific heat; "magnetisation" for it and the susceptibility;
            or "free-energy" for that alone. All are sought by default, and fewer get more time each.
        output: a CSV file that gets each point as it finishes. Points that it holds already are not redone.
        evidence: observed states, as `{variable: state}` or a file.
        certificates: a folder for each point's certificates. Their names hold the model's name and the start
            of its digest, and end in `.beta=B.cert` for log Z, `.beta=B.energy.cert` and
            `.beta=B.magnetisation.cert`. Verify them on `scaled(model, B)`, or for a file with `--beta B`. At
            β = 0 that of the energy lists its terms, and the entropy is log Z.
        reading: options of `certify.read`, for the paths.
        time: seconds for each point, probes included.
        width, memory, methods, size, seed: as for `certify.log_z`, in each run of it. Memory is for each
            worker.
        risk: allow this chance that any band of any point is wrong, and narrow them by random draws. The
            points share it equally, and each keeps its proved bands as `proved`.
        workers: local processes; one a core by default.
        threads: for each worker; by default the cores are shared out among local processes, and 1 elsewhere.
        executor: run the points on this `concurrent.futures` executor instead. It is left open.
        scheduler: run the points on the Dask cluster at this address instead. It needs the extra "dask".
        worker_wait: give up once that cluster has had no worker for this many seconds.
        progress: called with the counts `done`, `failed` and `total`.
    """
    seed = checked_seed(seed)
    reading = dict(reading or {})
    evidence = reading.pop("evidence", evidence)
    if sum(place is not None for place in (workers, executor, scheduler)) > 1:
        raise InputError("give only one of workers, executor and scheduler")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures executor; for Dask, give client.get_executor()"
        )
    if not (isinstance(worker_wait, Real) and worker_wait >= 0):
        raise InputError(f"worker_wait must be a number of seconds, not {worker_wait!r}")
    settings = checked_settings(
        PointOptions(time, width, memory, methods, size, seed, of, risk), threads, workers
    )
    sources, grid = named_sources(models), grid_of(betas)
    journal = None if output is None else Journal(output, settings)
    run = _Run(
        sources,
        grid,
        journal,
        None if certificates is None else CertificateFolder(certificates),
        progress,
        settings.risk or 0.0,
    )
    most_waiting, at_home = _MOST_WAITING, None
    with termination_as_interrupt(), ExitStack() as stack:
        if scheduler is not None:
            executor, run.require_workers = stack.enter_context(cluster(scheduler, worker_wait))
        elif executor is None:
            alone, tiny = len(sources) * len(grid) == 1, workers is None
            at_home = partial(_better_at_home, alone, clock() + _SECONDS_TO_START if tiny else -math.inf)
            workers = min(workers or max(available_threads() // (threads or 1), 1), len(sources) * len(grid))
            threads, most_waiting = threads or max(available_threads() // workers, 1), 2 * workers
            share = max(Limits.of().memory // workers, _LEAST_SHARE_OF_MEMORY)
            settings = settings._replace(memory=settings.memory or share)
            executor = LocalProcesses(workers, threads)
            stack.callback(executor.shutdown, cancel_futures=True)
        run.complete(
            run.open_tasks(reading, evidence, settings, threads or 1), executor, most_waiting, at_home
        )
    return run.result()


def _better_at_home(alone: bool, deadline: float, task: PointTask) -> bool:
    """A worker takes a second to start. That gains nothing on one point, or on a few of a tiny model."""
    quick = (
        "exact" in (task.settings.methods or ["exact"])
        and np.log2(task.model.cardinalities).sum() <= _TINY_BITS
    )
    return alone or (quick and clock() < deadline)


class _Run:
    def __init__(
        self,
        sources: dict[str, Any],
        grid: list[float],
        journal: Journal | None,
        folder: CertificateFolder | None,
        progress: Callable[[SweepProgress], object] | None,
        risk: float,
    ) -> None:
        self.risk, self.share = risk, share_of(risk, len(sources) * len(grid))
        self.sources, self.grid, self.journal, self.progress = sources, grid, journal, progress
        self.folder = folder
        self.stored: dict[str, list[Point]] = {}
        for point in journal.points if journal else ():
            self.stored.setdefault(point.model, []).append(point)
        self.points: list[Point] = []
        self.failures: list[Failure] = []
        self.readings: dict[str, tuple[str, ...]] = {}
        self.waiting: dict[Future[tuple[Point, dict[str, bytes]]], PointTask] = {}
        self.require_workers: Callable[[], None] = lambda: None
        self.resumed, self.failed, self.interrupted = 0, 0, False

    def open_tasks(
        self, reading: dict[str, Any], evidence: Evidence, settings: PointOptions, threads: int
    ) -> Iterator[PointTask]:
        """Read each model when its turn comes, and yield the points that the file does not hold."""
        layout = Options.of(evidence_format=reading.get("evidence_format"), comments=reading.get("comments"))
        for name, source in self.sources.items():
            try:
                plain: Any = read(source, **reading) if isinstance(source, str | os.PathLike) else source
                require_model(plain)
                model = plain if evidence is None else observed(plain, evidence, layout)
                stored = self._stored_points(name, model)
            except Exception as error:
                if len(self.sources) == 1:
                    raise
                self._fail(Failure(name, None, error))
                continue
            self.readings[name] = tuple(model.reading)
            resumed = [stored[beta] for beta in self.grid if beta in stored]
            self.points += resumed
            self.resumed += len(resumed)
            self._report()
            # Cold points tend to take longest, and a long one at the end would leave other workers idle.
            for beta in (beta for beta in reversed(self.grid) if beta not in stored):
                try:
                    # `read` scales before it observes, and a certificate is bound to those bits.
                    centre = None
                    if self.folder and evidence is not None:
                        centre = observed(scaled(plain, beta), evidence, layout)
                except InputError as error:
                    self._fail(Failure(name, beta, error))
                    continue
                yield PointTask(
                    name, model, beta, settings, threads, self.folder is not None, centre, self.share
                )

    def _stored_points(self, name: str, model: Model) -> dict[float, Point]:
        points = self.stored.get(name, [])
        if any(point.digest != model.digest for point in points):
            raise InputError(
                f"{name}: the output holds rows for another model of this name, or one read otherwise; "
                "delete those rows, or write to another file"
            )
        # A row from a run of fewer points may have taken more than its share of the risk.
        latest = {point.beta: point for point in points if point.risk <= self.share}
        return {
            beta: point
            for beta, point in latest.items()
            if not self.folder or self.folder.holds(point, model)
        }

    def complete(
        self,
        tasks: Iterable[PointTask],
        executor: Executor,
        most_waiting: int,
        at_home: Callable[[PointTask], bool] | None,
    ) -> None:
        try:
            for task in tasks:
                if at_home and at_home(task):
                    self._record(task, partial(measure, task))
                    continue
                try:
                    self.waiting[executor.submit(measure, task)] = task
                except RuntimeError as error:  # The executor is broken or closed.
                    self._fail(Failure(task.name, task.beta, error))
                self._collect(block=False)
                while len(self.waiting) >= most_waiting:
                    self._collect(block=True)
            while self.waiting:
                self._collect(block=True)
        except KeyboardInterrupt:
            self.interrupted = True
        except LimitReached as error:
            for task in self.waiting.values():
                self._fail(Failure(task.name, task.beta, error))
        finally:
            for future in self.waiting:
                future.cancel()

    def _collect(self, *, block: bool) -> None:
        # `wait` alone would miss a future that was cancelled when its executor shut down.
        if not wait(self.waiting, 1 if block else 0, FIRST_COMPLETED).done and block:
            self.require_workers()
        for future in [future for future in self.waiting if future.done()]:
            self._record(self.waiting.pop(future), future.result)

    def _record(self, task: PointTask, outcome: Callable[[], tuple[Point, dict[str, bytes]]]) -> None:
        try:
            point, files = outcome()
        except Exception as error:
            self._fail(Failure(task.name, task.beta, error))
            return
        self.points.append(point)
        try:
            if self.journal:
                self.journal.add(point)
            if self.folder:
                self.folder.store(point, files)
        except InputError as error:  # The disk is full. The point is still shown, and a rerun stores it.
            self.failures.append(Failure(task.name, task.beta, error))
        self._report()

    def _fail(self, failure: Failure) -> None:
        self.failures.append(failure)
        self.failed += len(self.grid) if failure.beta is None else 1
        self._report()

    def _report(self) -> None:
        if self.progress:
            self.progress(SweepProgress(len(self.points), self.failed, len(self.sources) * len(self.grid)))

    def result(self) -> SweepResult:
        if self.journal and len(self.points) > self.resumed:
            with suppress(InputError):  # The rows are there already, if out of order.
                self.journal.tidy(list(self.sources))
        ranks = {name: rank for rank, name in enumerate(self.sources)}
        points = sorted(self.points, key=lambda point: (ranks[point.model], point.beta))
        files = tuple(filter(os.path.exists, map(self.folder.path_of, points))) if self.folder else ()
        moment_files = tuple(
            {name: path for name, path in paths.items() if path.exists()}
            for paths in (map(self.folder.moment_paths, points) if self.folder else ())
        )
        return SweepResult(
            tuple(points),
            tuple(self.failures),
            self.resumed,
            self.interrupted,
            self.readings,
            files,
            moment_files,
            risk_taken(self.risk, *points),
        )
