"""Remove one site of the checker at a time, in a forked process, and see whether a test fails.

A survey first runs each test once, noting its time and the sites at which it could notice a change. A mutant
then meets only those tests, quickest first. A failure counts if the same test passes in a fork with nothing
removed.
"""

import gc
import os
import resource
import signal
import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from tests.campaign import journal, sites
from tests.campaign.sites import Site
from tests.campaign.stopping import modules_in
from tests.campaign.switches import CompiledSwitches, PythonSwitches

_TESTS = (
    "tests/check/soundness/hypotheses",
    "tests/check/soundness/rounding",
    "tests/check/core/test_certificates.py",
    "tests/check/core/test_enclosure.py",
    "tests/check/core/test_ground.py::test_a_nan_in_a_sum_is_a_rejection",
    "tests/check/core/test_ground.py::test_the_steps_that_a_search_drives_validate_the_order",
    "tests/generate/bethe/test_cavity.py",
    "tests/api/moments/test_moments_battery.py::test_a_narrower_claim_is_rejected",
    "tests/api/moments/test_moments_battery.py::test_the_hypotheses_are_checked",
    "tests/api/most_probable/test_most_probable.py::test_false_claims_are_rejected",
    "tests/generate/log_z/boundary/test_boundary.py::test_a_faulty_factorisation_is_paid_for_or_refused",
    "tests/generate/log_z/boundary/test_boundary.py::test_a_broken_hypothesis_is_named",
    "tests/generate/log_z/planar/test_planar.py::test_a_drawing_with_two_handles_is_rejected",
    "tests/generate/log_z/test_lumping.py::test_a_faulty_witness_is_refused",
    "tests/generate/log_z/test_pooling.py::test_a_pool_that_counts_for_too_little_is_refused",
    "tests/generate/log_z/test_softened.py::test_other_numbers_of_depths_are_refused",
    "tests/generate/log_z/cold/test_cold.py::test_a_false_inequality_is_refused",
    "tests/generate/log_z/cold/test_cold.py::test_regions_that_overlap_are_refused",
    "tests/generate/logic/test_structure.py::test_a_table_that_is_far_from_barren_is_refused",
    "tests/generate/logic/test_structure.py::test_tables_on_other_variables_are_not_merged",
    "tests/generate/logic/test_structure.py::test_a_false_lemma_is_rejected",
    "tests/generate/marginals/test_dense_marginals.py::test_couplings_whose_eigenvalues_span_one_are_refused",
    "tests/generate/marginals/test_lumped_passes.py::test_a_faulty_witness_is_refused",
    "tests/generate/marginals/test_lumped_passes.py::test_a_surrounded_table_has_a_bounded_size",
    "tests/generate/marginals/test_softened_marginals.py::test_a_faulty_proof_is_refused",
)
# No input can tell these from their mutants. docs/soundness.md says why.
_REDUNDANT = (
    "marginals/reductions.py:components: len(models)",
    "marginals/logic.py:barren: problem.graph.factor_count",
    "marginals/lumping/rule.py:bound: -1",
    "marginals/lumping/rule.py:bound: problem.target_count",
    "marginals/dense/callen.py:WeakCouplings.rounds: up(len(noise) ** 0.5)",
    "marginals/weitz.py:_prepare: UNIT",
)
_STUCK_SECONDS, _MOST_MEMORY = 10, 3 * 2**30


def _in_child(work: Callable[[], str]) -> str:
    """What the work returns, or the name of the signal that ends it."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, work().encode())
        except BaseException as error:
            os.write(writing, repr(error).encode())
            os._exit(1)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer, status = pipe.read(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status > 0:
        raise SystemExit(f"the campaign itself failed: {answer}")
    return signal.Signals(-status).name if status else answer


class _Session:
    """A pytest plugin that takes over once the tests are collected. All its sites are compiled, or none."""

    def __init__(self, chosen: list[Site], ends: float, outcomes: Path) -> None:
        self._chosen, self._ends, self._outcomes = chosen, ends, outcomes
        self._raised = ""

    def run(self) -> str:
        options = ["-qq", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
        if pytest.main([*options, *_TESTS], plugins=[self]):
            raise RuntimeError("the tests did not run")
        return ""

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo:
            self._raised = call.excinfo.typename

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        modules_in("certify.check") + modules_in("certify.derived")
        sites.remember_functions()
        self._switches = (CompiledSwitches if self._chosen[0].compiled else PythonSwitches)(self._chosen)
        survey = sorted(map(self._surveyed, session.items), key=lambda test: test[0])
        gc.freeze()
        control = cache(self._outcome)
        for site in self._chosen:
            if time.monotonic() > self._ends:
                break
            tests = (item for _, item, reached in survey if site.name in reached)
            failures = ((item, how) for item in tests if (how := self._outcome(item, site)))
            item, how = next((failure for failure in failures if not control(failure[0])), (None, ""))
            if how == "NameError":
                pytest.exit(f"cannot make the mutant {site.name}")
            journal.append(self._outcomes, site=site.name, noticed=item and item.nodeid, how=how)
        return True

    def _failure(self, item: pytest.Item) -> str:
        """The name of the exception with which the test fails, if it does."""
        self._raised = ""
        runtestprotocol(item, log=False)
        return self._raised

    def _surveyed(self, item: pytest.Item) -> tuple[float, pytest.Item, set[str]]:
        start = time.process_time()
        if self._failure(item):
            pytest.exit(f"{item.nodeid} fails with nothing removed")
        return time.process_time() - start, item, self._switches.take_reached()

    def _outcome(self, item: pytest.Item, site: Site | None = None) -> str:
        def work() -> str:
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
            signal.setitimer(signal.ITIMER_PROF, _STUCK_SECONDS)
            if site:
                self._switches.remove(site)
            return self._failure(item)

        return _in_child(work)


def run(wanted: Callable[[str], bool], seconds: float, results: Path) -> int:
    """A second run resumes, and tries the survivors again. Returns the exit status."""
    chosen, ends = [site for site in sites.all_sites() if wanted(site.name)], time.monotonic() + seconds
    path = results / "mutants.jsonl"
    noticed = {outcome["site"] for outcome in journal.read(path) if outcome["noticed"]}
    for compiled in False, True:
        group = [site for site in chosen if site.compiled == compiled and site.name not in noticed]
        if group and time.monotonic() < ends and (ending := _in_child(_Session(group, ends, path).run)):
            raise RuntimeError(f"the survey of the tests ended with {ending}")
    return 0 if _summarise(chosen, path) else 1


def _summarise(chosen: list[Site], path: Path) -> bool:
    """Print the survivors and the totals, and return whether all but the redundant sites are noticed."""
    endings = {outcome["site"]: outcome["how"] for outcome in journal.read(path)}
    totals, ways = Counter[str](), Counter[str]()
    for site in chosen:
        how = endings.get(site.name)
        verdict = "noticed" if how else "not run yet" if how is None else "survived"
        kind = "rounding terms" if site.kind == "rounding" else "hypotheses"
        totals.update([f"{kind} in {'kernels' if site.compiled else 'Python'}, {verdict}", f"all, {verdict}"])
        ways.update([how] if how else [])
        if verdict == "survived":
            print(f"survived: {site.name}")
    for label, count in sorted(totals.items()):
        print(f"{label}: {count}")
    print("noticed through:", ", ".join(f"{how} {count}" for how, count in ways.most_common()))
    return all(endings.get(site.name) or site.name in _REDUNDANT for site in chosen)
