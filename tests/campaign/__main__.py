"""`python -m tests.campaign`, from the project's root."""

import argparse
import signal
import sys
from fnmatch import fnmatch
from pathlib import Path

from tests.campaign import forgeries, models, shards
from tests.campaign.subjects import LARGE_SUBJECTS, SUBJECTS

# For each subject, by default. The parts then take about 15 minutes on two cores.
_TRIALS = {"models": 700, "large": 150, "certificates": 1000, "coverage": 2000}
_LARGE_TURN = 10


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description="See docs/soundness.md.")
    parser.add_argument("part", choices=[*_TRIALS, "mutants"])
    parser.add_argument("--only", nargs="+", default=["*"], help="patterns for the subjects, or the sites")
    parser.add_argument("--skip", nargs="+", default=[], help="patterns to leave out")
    parser.add_argument("--trials", type=int, help="for each subject")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop then; run again to resume")
    parser.add_argument("--seed", type=int, help="repeat this one trial, with its traceback")
    parser.add_argument("--results", type=Path, default=Path("dist/campaign"), help="the journals' folder")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts deaf to it.

    def wanted(name: str) -> bool:
        return any(fnmatch(name, p) for p in options.only) and not any(fnmatch(name, p) for p in options.skip)

    if options.part == "mutants":
        from tests.campaign import mutants

        return mutants.run(wanted, options.seconds, options.results)
    options.trials = options.trials or _TRIALS[options.part]
    if options.part == "coverage":
        from tests.campaign import coverage

        return coverage.run(list(filter(wanted, coverage.CALLS)), options)
    trial, expected = (
        (forgeries.trial, set()) if options.part == "certificates" else (models.trial, models.rule_labels())
    )
    known, turn = (LARGE_SUBJECTS, _LARGE_TURN) if options.part == "large" else (SUBJECTS, 100)
    subjects, path = list(filter(wanted, known)), options.results / f"{options.part}.jsonl"
    if not subjects:
        parser.error(f"no subject matches; choose from {', '.join(known)}")
    if options.seed is not None:
        for subject in subjects:
            print(subject, *trial(subject, options.seed), sep="; ")
        return 0
    shards.run(trial, subjects, options.trials, options.seconds, path, turn)
    return 0 if shards.summarise(path, expected) else 1


if __name__ == "__main__":
    sys.exit(main())
