"""A report as one HTML file, with no script and nothing to fetch."""

import base64
import io
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from certify.api.source import UNSAVED
from certify.check.core.interval import format_interval
from certify.present import numbers
from certify.present.report.contents import beliefs_of
from certify.present.report.probabilities import WIDEST_TELLING, Selection, has_names
from certify.present.views import log_z, marginals
from solvers.display.markup import readable
from solvers.wording import counted

if TYPE_CHECKING:
    from certify.present.report.result import Report

# Narrow enough, in inches, that a phone shows the labels at a size that can be read.
_FIGURE_WIDTH = 4.8
_STYLE = {"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False}


def page_of(report: "Report", *, downloads: bool = True) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("certify.present.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: readable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "at_most": numbers.at_most,
        "at_least": numbers.at_least,
        "counted": counted,
        "cut": readable,
        "signs": lambda text: text.replace("-inf", "−∞").replace("inf", "∞"),
        "count": "{:,}".format,
        "sentence": lambda text: text[:1].upper() + text[1:],
    }
    environment.globals |= {
        "ends": numbers.ends,
        "bound_ends": numbers.bound_ends,
        "interval": format_interval,
        "inf": math.inf,
    }
    selection = None if report.marginals is None else Selection(report.marginals)
    return environment.get_template("report.html").render(
        report.to_dict(),
        name=report.name,
        named=has_names(report.model),
        unsaved=UNSAVED,
        downloads=downloads,
        stop_in_words=report.log_z.stop.value,
        figures=_figures(report, selection),
        selection=selection,
        rows=selection.rows(beliefs_of(report)) if selection else [],
        widest_telling=WIDEST_TELLING,
    )


def _figures(report: "Report", selection: Selection | None) -> dict[str, str]:
    """Only those that have something to show."""
    interval, boxes, beliefs = report.log_z, report.marginals, beliefs_of(report)
    figures = {}
    if math.isfinite(interval.lower) or math.isfinite(interval.upper):
        height = 1.2 + 0.26 * (1 + len(log_z.method_bounds(interval)) + len(report.estimates))
        figures["methods"] = _image(report.plot, height)
    if len({step.width for step in log_z.drawable_steps(interval.history)}) > 1:
        figures["history"] = _image(partial(log_z.draw_history, interval.history), 2.7)
    if boxes is not None and selection is not None and len(outcomes := selection.outcomes):
        height = 1.0 + 0.22 * len(outcomes) if len(outcomes) <= marginals.MOST_NAMED else 3.1
        figures["marginals"] = _image(partial(marginals.draw_intervals, boxes, outcomes, beliefs), height)
        if beliefs is not None and report.audit is not None:
            figures["errors"] = _image(
                partial(marginals.draw_errors, boxes, outcomes, beliefs, report.audit.tolerance), 3.1
            )
    return figures


def _image(draw: Callable[[Any], object], height: float) -> str:
    """An SVG as a data address. Shown as an image, it can neither run nor fetch anything."""
    from matplotlib import style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    stream = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts for scripts that Matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = FigureCanvasSVG(Figure((_FIGURE_WIDTH, height), dpi=72))
        draw(canvas.figure.add_subplot())
        # One pass to lay out and one to draw. With a layout engine, `savefig` would make four.
        canvas.figure.tight_layout(pad=0.5)
        canvas.print_svg(stream, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = stream.getvalue()
    return f"data:image/svg+xml;base64,{base64.b64encode(svg[svg.index(b'<svg') :]).decode()}"
