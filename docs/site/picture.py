"""Redraw docs/picture.png, the README's picture, from real runs: python docs/site/picture.py"""

from pathlib import Path

from matplotlib.figure import Figure

import certify
import solvers

PICTURE = Path(__file__).parents[1] / "picture.png"
PROVED, ESTIMATED = "#1b5fa8", "#b85c00"
SECONDS = 0.1, 0.3, 1
SPIN, UP = 0, 1
ESTIMATORS = {
    "belief propagation": solvers.belief_propagation,
    "annealed sampling": solvers.annealed_importance,
}


def main() -> None:
    model = certify.families.torus((32, 32), J=0.3, h=0.05)
    figure = Figure((9, 2.7), layout="constrained")
    figure.suptitle("A magnet of 32×32 spins has 2¹⁰²⁴ states, far too many to add up")
    axes = figure.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0.08})

    for row, estimator in enumerate(ESTIMATORS.values()):
        estimate = estimator(model)
        for ax, value in zip(axes, (estimate.log_z, estimate.marginal(SPIN, UP)), strict=True):
            ax.plot(value, row, "x", color=ESTIMATED, markeredgewidth=2)

    def intervals(seconds: float) -> tuple:
        probabilities = certify.marginals(model, variables=[SPIN], time=seconds)
        return certify.log_z(model, time=seconds), probabilities[SPIN, UP]

    intervals(max(SECONDS))  # Loads the kernels.
    for row, seconds in enumerate(SECONDS, len(ESTIMATORS)):
        for ax, (lower, upper) in zip(axes, intervals(seconds), strict=True):
            ax.plot(
                [lower, upper],
                [row, row],
                "|-",
                color=PROVED,
                linewidth=3,
                markersize=10,
                solid_capstyle="butt",
            )
            if seconds == max(SECONDS):
                ax.axvspan(lower, upper, color=PROVED, alpha=0.25, linewidth=0.8, zorder=0)

    names = [f"estimate: {name}" for name in ESTIMATORS] + [f"proved by certify in {t} s" for t in SECONDS]
    axes[0].set_yticks(range(len(names)), names)
    axes[0].set_ylim(len(names) - 0.5, -0.5)
    for row, label in enumerate(axes[0].get_yticklabels()):
        label.set_color(ESTIMATED if row < len(ESTIMATORS) else PROVED)
    for ax, quantity in zip(axes, ("log Z", "probability that a given spin points up"), strict=True):
        ax.set_xlabel(quantity)
        ax.tick_params(left=False)
        ax.grid(axis="y", color="0.93")
        ax.set_axisbelow(True)
        ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(PICTURE, dpi=130, metadata={"Software": None})


if __name__ == "__main__":
    main()
