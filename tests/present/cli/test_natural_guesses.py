"""What a newcomer tries without looking it up."""

import gzip
import os
import subprocess
import sys

import pytest

import certify
import solvers


@pytest.fixture
def named(tmp_path):
    model = solvers.FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 6])])
    model = model.described(variable_names=["fumée", "age"], state_names=[["oui", "non"], [1, 2, 3]])
    solvers.write(model, tmp_path / "named.npz")
    (tmp_path / "seen").write_text("Fumée = NON", encoding="utf-8")


@pytest.mark.parametrize(
    "line",
    [
        "solve a.uai --method Mean_Field --schedule Sequential --start Uniform --file-format UAI",
        "optimum a.uai --of Mean_Field --seed 1",
        "marginals a.uai --method EXACT --pair EDGES --pair x1,x0",
        "--version",
    ],
)
def test_options_in_any_case(run, line):
    assert run(line).exit_code == 0


@pytest.mark.usefixtures("named")
def test_names_reach_every_answer(run, tmp_path):
    assert "fumée: oui (0)  non (1)" in run("solve named.npz --evidence seen").stdout
    solved = run("solve named.npz --json")
    for data in (solved.data, run("marginals named.npz --json").data):
        assert data["variable_names"] == ["fumée", "age"]
        assert data["state_names"] == [["oui", "non"], ["1", "2", "3"]]
    for line in ("audit named.npz --json", "optimum named.npz --of mean-field --json"):
        assert run(line).data["variable_names"] == ["fumée", "age"]
    (tmp_path / "solved.json").write_text(solved.stdout)
    assert run("audit named.npz --beliefs solved.json").exit_code == 0
    assert "P(fumée = oui)" in run("audit named.npz --beliefs solved.json --beta 2").stdout
    (event,) = run("marginals named.npz --event age=1|fumée=non --json").data["events"]
    assert event["lower"] <= 4 / 15 <= event["upper"] < 0.27
    assert "the names are '1', '2', '3'" in run("marginals named.npz --event age=0").stderr
    assert solvers.belief_propagation(solvers.read("named.npz")).marginal("age", "1") == pytest.approx(5 / 21)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bounds a.uai --time 10s", "--time"),
        ("bounds", "MODEL"),
        (f"bounds a.uai --certificate {'x' * 300}", "cannot write"),
        (f"audit a.uai --log-z {'x' * 300}", "neither"),
        ("marginals a.uai --pair 0", "--pair takes two"),
        ("marginals a.uai --event 0=1|1=0|1=1", "an event is written"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_json_too(run, line, cause):
    result = run(f"{line} --json")
    assert result.exit_code == 2
    assert cause in result.data["error"]


def test_a_certificate_given_for_the_model(run):
    run("bounds a.uai --certificate a.cert")
    assert "comes after the model" in run("verify a.cert a.uai").stderr


def test_results_are_compressed_if_their_name_says_so(run, tmp_path):
    run("solve a.uai --pr a.PR.gz")
    assert gzip.decompress((tmp_path / "a.PR.gz").read_bytes()).startswith(b"PR")


@pytest.mark.parametrize("name", ["log_z", "marginals", "audit", "convergence", "bethe_optimum", "report"])
def test_a_path_is_no_model(name):
    with pytest.raises(solvers.InputError, match=r"certify\.read\('a\.uai'\)"):
        getattr(certify, name)("a.uai")


@pytest.mark.usefixtures("run")
def test_a_report_does_not_replace_the_file_that_its_model_came_from():
    with pytest.raises(solvers.InputError, match="is an input"):
        certify.report(solvers.read("a.uai"), "a.uai")


@pytest.mark.usefixtures("run")
def test_an_answer_is_printed_on_a_stream_that_lacks_its_letters():
    line = [sys.executable, "-m", "certify", "solve", "a.uai", "--beta", "2"]
    done = subprocess.run(
        line, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert b"4.5108595" in done.stdout  # log 91


@pytest.mark.parametrize("name", ["log_z", "marginals"])
def test_progress_must_be_a_function(name):
    with pytest.raises(solvers.InputError, match="such as print"):
        getattr(certify, name)(solvers.families.lattice(2), progress=True)


def test_documented_names_are_there_from_the_start():
    code = "import solvers; assert 'read' in dir(solvers); solvers.kaufman, solvers.formats"
    subprocess.run([sys.executable, "-c", code], check=True)
