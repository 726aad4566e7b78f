"""Models with zeros or many states, under default settings and with shuffled variables."""

from collections.abc import Iterator

import numpy as np

import certify
import solvers
from benchmarks.common import CORPUS, print_table
from benchmarks.models import HARD, shuffled
from solvers import families
from solvers.models import Model

GENERATED = "zeros64", "squares48", "labels80", "potts32"
FILES = "Segmentation_11", "pdb1kid", "pdb1duw"


def _model(name: str) -> Model:
    return shuffled(HARD[name](seed=0) if name in HARD else solvers.read(CORPUS / "hard" / f"{name}.uai.xz"))


def warm_up() -> None:
    for model in families.hard_core((30, 30), 2), families.potts((16, 16), 5, 0.5):
        certify.log_z(model, time=1)
        certify.marginals(model, time=1)
    certify.sample(families.potts((16, 16), 5, 0.2), 10, methods="lumping")


def log_z_rows(names: tuple[str, ...]) -> Iterator[tuple[object, ...]]:
    for name in names:
        result = certify.log_z(_model(name))
        yield name, f"{result.lower:.6f}", result.width, result.lower_method, result.upper_method


def marginal_rows(names: tuple[str, ...]) -> Iterator[tuple[object, ...]]:
    for name in names:
        result = certify.marginals(_model(name))
        ends = list(zip(result.lower, result.upper, strict=True))
        proved = [lower.max() > np.delete(upper, lower.argmax()).max(initial=0) for lower, upper in ends]
        yield (
            name,
            float(np.median([(upper - lower).max() for lower, upper in ends])),
            f"{np.mean(proved):.1%}",
        )


def sample_rows(names: tuple[str, ...], count: int = 1000) -> Iterator[tuple[object, ...]]:
    for name in names:
        samples = certify.sample(_model(name), count, time=60)
        yield name, samples.seconds, samples.acceptance, samples.method


def run() -> None:
    warm_up()
    print_table(("model", "lower bound", "width", "lower by", "upper by"), log_z_rows(GENERATED + FILES))
    print_table(("model", "median width", "likeliest state proved"), marginal_rows(GENERATED[:3] + FILES))
    print_table(
        ("model", "seconds for 1,000 exact samples", "accepted", "by"), sample_rows(("labels80", *FILES))
    )
