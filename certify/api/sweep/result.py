"""What `certify.sweep` returns."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from certify.api.results import Result, at_risk
from certify.api.sweep.point import Point, SampledPoint
from certify.check.core.interval import Interval, format_interval
from certify.derived.thermodynamics import Bands, mean_of
from solvers.display.markup import readable
from solvers.errors import InputError
from solvers.extras import optional
from solvers.lazy import loaded
from solvers.numerics.rounding import sum_up
from solvers.wording import counted

_MOST_ROWS_SHOWN = 60
_BANDS_A_LINE = 4
_REDO = "to compute those, delete the rows and run again"


def bounded_quantities(points: Sequence[Point]) -> list[str]:
    """log Z and the free energy, and the names of the other bands that say something at some point."""
    names = Bands._fields[2:]
    return [
        *Bands._fields[:2],
        *(name for name in names if any(getattr(p, name) != Interval() for p in points)),
    ]


class Failure(NamedTuple):
    """A point that could not be computed, or with no `beta` a whole model. A rerun tries it again."""

    model: str
    beta: float | None
    error: BaseException

    def __str__(self) -> str:
        place = self.model if self.beta is None else f"{self.model} at β = {self.beta}"
        cause = str(self.error) if isinstance(self.error, InputError) else repr(self.error)
        return f"{place}: {cause.removeprefix(f'{place}: ')}"


class SweepProgress(NamedTuple):
    """Counts of points; `done` includes the resumed ones."""

    done: int
    failed: int
    total: int

    def __str__(self) -> str:
        return f"{self.done} of {counted(self.total, 'point')} done" + (
            f", {self.failed} failed" if self.failed else ""
        )


@dataclass(frozen=True, repr=False)
class SweepResult(Result):
    """The points that were asked for, by model and then by rising β.

    Attributes:
        points: each a `Point`.
        failures: each with its `model`, `beta` and `error`. The next run tries them again.
        resumed: how many of the points were read from the file of an earlier run.
        readings: how each model was read.
        certificates: if they were asked for, the file that proves each point's `log_z`.
        moment_certificates: likewise, each point's files for "energy" and "magnetisation".
        risk: bounds the chance that any band is wrong; 0 if all are proved.
    """

    points: tuple[Point, ...]
    failures: tuple[Failure, ...]
    resumed: int
    interrupted: bool
    readings: dict[str, tuple[str, ...]]
    certificates: tuple[Path, ...]
    moment_certificates: tuple[dict[str, Path], ...]
    risk: float = 0.0
    keys_shown = "points risk resumed interrupted"

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw the bands per variable, on screen or into a .png, .svg or .pdf file. Returns the axes."""
        return loaded("certify.present.views.sweep:plot_bands")(self.points, path, self.risk)

    def mean(self) -> "SweepResult":
        """The mean over the models, such as samples of disorder, at each β that all of them have.

        The bands hold the mean of these models. How far that is from the mean of their ensemble is not
        bounded.
        """
        if len({point.variables for point in self.points}) > 1:
            raise InputError("the models differ in their numbers of variables, so their mean says little")
        groups: dict[float, list[Point]] = {}
        for point in self.points:
            groups.setdefault(point.beta, []).append(point)
        count = len({point.model for point in self.points} | {failure.model for failure in self.failures})
        points = tuple(_mean(groups[beta]) for beta in sorted(groups) if len(groups[beta]) == count)
        return replace(self, points=points, resumed=0, readings={}, certificates=(), moment_certificates=())

    def to_pandas(self) -> Any:
        """A row a point, with the columns `energy_lower`, `energy_upper` and so on."""
        return optional("pandas", "pandas").DataFrame([point.to_dict() for point in self.points])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "failures": [{"model": f.model, "beta": f.beta, "error": str(f)} for f in self.failures],
            "certificates": list(map(str, self.certificates)),
            "moment_certificates": [
                {name: str(path) for name, path in own.items()} for own in self.moment_certificates
            ],
            "reading": self.readings,
        }

    def _rows(self, names: Sequence[str]) -> list[list[str]]:
        rows = [["model", "β", *(name.replace("_", " ").replace("log z", "log Z") for name in names)]]
        for point in self.points[:_MOST_ROWS_SHOWN]:
            bands = (getattr(point, name) for name in names)
            rows.append(
                [point.model, repr(point.beta), *(format_interval(b.lower, b.upper, 7) for b in bands)]
            )
        return rows

    def _remarks(self) -> list[str]:
        count = counted(len(self.points), "point") + at_risk(self.risk)
        count += f", {self.resumed} from an earlier run" if self.resumed else ""
        count += f"; the first {_MOST_ROWS_SHOWN} are shown" if len(self.points) > _MOST_ROWS_SHOWN else ""
        lacking = sum(p.energy != Interval() == p.specific_heat for p in self.points)
        readings = list(self.readings.items())[:_MOST_ROWS_SHOWN]
        return [
            count + ("; interrupted" if self.interrupted else ""),
            *(f"{name}: {'; '.join(reading)}" for name, reading in readings),
            *(f"certificates are in {readable(str(path.parent))}" for path in self.certificates[:1]),
            *[f"{counted(lacking, 'row')} of release 0.1.0 had no specific heat or magnetisation; {_REDO}"]
            * bool(lacking),
            *(f"failed: {failure}" for failure in self.failures),
        ]

    def __str__(self) -> str:
        names, tables = bounded_quantities(self.points), []
        for start in range(0, len(names), _BANDS_A_LINE):
            rows = self._rows(names[start : start + _BANDS_A_LINE])
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            tables.append("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
        return "\n".join(["\n\n".join(tables), *self._remarks()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for tag, row in zip(
                ["th", *["td"] * _MOST_ROWS_SHOWN], self._rows(bounded_quantities(self.points)), strict=False
            )
        )
        table = f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"
        remarks = "<br>".join(map(html.escape, self._remarks()))
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{remarks}</p></div>'


def _mean(points: Sequence[Point]) -> Point:
    bands = {name: mean_of([getattr(point, name) for point in points]) for name in Bands._fields}
    name, seconds = f"mean of {len(points)}", sum(point.seconds for point in points)
    mean = Point(
        name, points[0].beta, **bands, variables=points[0].variables, delta=0.0, seconds=seconds, digest=""
    )
    if not (risk := sum_up(*(point.risk for point in points))):
        return mean
    return SampledPoint(**vars(mean), risk=risk, proved=_mean([point.proved for point in points]))
