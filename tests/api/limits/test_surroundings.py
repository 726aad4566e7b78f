"""Threads, forks, one core, a cap on memory, a folder that cannot be written, and outputs that are inputs."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import certify
import solvers
from certify.check.core import limits
from certify.present.cli.main import application
from solvers import families

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, affinity and ulimit -v")


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout.split()


def answers(seed):
    model = families.lattice((5, 5), families.normal(0, 0.5), 0.1, seed=seed)
    bounds = certify.log_z(model, methods="mini-bucket", size=3)
    estimate = solvers.belief_propagation(model, max_iterations=20)
    spread = limits.Limits(threads=2).map(abs, range(-4, 0))
    return bounds.lower, certify.verify(model, bounds.certificate).upper, estimate.log_z, spread


def test_importing_loads_no_numerical_library():
    loaded = python("import sys, certify, certify.present.cli.main, solvers; print(*sys.modules)")
    assert not {"numpy", "numba", "scipy"}.intersection(loaded)


def test_calls_from_several_threads_give_what_they_give_alone():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, range(8))) == list(map(answers, range(8)))


@on_linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_work_after_a_fork():
    expected = answers(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(answers, [0]).get(timeout=120) == expected


@on_linux
def test_the_defaults_fit_one_core_and_a_cap_on_memory():
    threads, memory = python(
        "import os, resource;"
        "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))});"
        "resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31));"
        "from certify.check.core.limits import Limits;"
        "print(Limits.of(threads=8).threads, Limits.of().memory)"
    )
    assert int(threads) == 1 and int(memory) < 2**30


@on_linux
def test_the_default_memory_fits_a_container(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_CONTAINER_LIMIT", tmp_path / "memory.max")
    (tmp_path / "memory.max").write_text(f"{2**28}\n")
    assert limits.Limits.of().memory == 2**27
    (tmp_path / "memory.max").write_text("max\n")
    assert limits.Limits.of().memory > 2**27


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """A file stands where each cache folder would go, which stops even the superuser."""
    (tmp_path / "twice.py").write_text(
        "from solvers.numerics.compiled import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    )
    (blocked := tmp_path / "__pycache__").touch()
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert python("import twice; print(twice.twice(21))", cwd=tmp_path, env=environment) == ["42"]


@pytest.mark.parametrize("target", ["edges.csv", "fields.csv", "evidence.csv", "link.csv"])
@pytest.mark.parametrize(
    "output",
    [
        *(f"{name} --certificate" for name in ("bounds", "marginals", "convergence", "optimum", "report")),
        *("report --output", "solve --mar", "solve --pr", "sweep --output", "sweep --plot"),
    ],
)
def test_no_command_writes_over_an_input(output, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = {"edges.csv": "0,1,0.5\n", "fields.csv": "0.1\n0.2\n", "evidence.csv": "1 0 1\n"}
    for name, text in inputs.items():
        (tmp_path / name).write_text(text)
    os.link("edges.csv", "link.csv")
    reading = "edges.csv --convention ising --fields fields.csv --evidence evidence.csv"
    result = CliRunner().invoke(application(), f"{output} {target} {reading}")
    assert result.exit_code == 2 and "is an input" in result.stderr
    assert {name: (tmp_path / name).read_text() for name in inputs} == inputs


@pytest.mark.parametrize(
    "trouble",
    [
        pytest.param(
            "resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))", marks=on_linux, id="full disk"
        ),
        pytest.param(
            "numba.core.dispatcher.FunctionCache = lambda _: numba.core.caching.NullCache()", id="renamed"
        ),
    ],
)
def test_a_cache_that_fails_costs_time_only(trouble, tmp_path):
    for factor in 2, 3, 30:
        (tmp_path / "times.py").write_text(
            f"from solvers.numerics.compiled import kernel\n@kernel\ndef times(x):\n    return {factor} * x\n"
        )
        code = f"import numba, resource; {trouble if factor > 2 else 0}; import times; print(times.times(1))"
        assert python(code, cwd=tmp_path) == [str(factor)]


def test_a_report_does_not_hold_the_folders(tmp_path):
    (folder := tmp_path / "private").mkdir()
    for name, text in {"edges.csv": "0,1,0.5\n", "fields.csv": "0.1\n0.2\n", "seen.evid": "1 0 1\n"}.items():
        (folder / name).write_text(text)
    files = {"fields": folder / "fields.csv", "evidence": folder / "seen.evid"}
    report = certify.report(solvers.read(folder / "edges.csv", convention="ising", **files))
    assert "--fields fields.csv" in report.to_json() and "private" not in report.to_json() + report.to_html()
