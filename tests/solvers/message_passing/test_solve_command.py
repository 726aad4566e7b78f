import json
import math

import pytest
from click.testing import CliRunner
from pytest import approx

from certify.present.cli.main import application


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.uai").write_text("MARKOV 2 2 3 1 2 0 1 6 1 2 3 4 5 6")
    return tmp_path


def solve(line):
    return CliRunner().invoke(application(), f"solve {line}", catch_exceptions=False)


@pytest.mark.parametrize(("method", "error"), [("bp", 1e-8), ("trw", 1e-8), ("mean-field", 0.02)])
def test_json(method, error):
    answer = json.loads(solve(f"a.uai --method {method} --json").stdout)
    assert answer["converged"] is True
    assert answer["log_z"] == approx(math.log(21), abs=error)
    assert answer["marginals"][1] == approx([5 / 21, 1 / 3, 3 / 7], abs=error)


def test_result_files(folder):
    assert "not a bound" in solve("a.uai --mar a.MAR --pr a.PR").stdout
    word, value = (folder / "a.PR").read_text().split()
    assert (word, float(value)) == ("PR", approx(math.log10(21)))
    word, *numbers = (folder / "a.MAR").read_text().split()
    assert (word, list(map(float, numbers))) == ("MAR", approx([2, 2, 2 / 7, 5 / 7, 3, 5 / 21, 1 / 3, 3 / 7]))


def test_z_of_zero_has_no_marginals(folder):
    (folder / "zero.uai").write_text("MARKOV 1 2 2 1 0 1 0 2 1 0 2 0 1")
    answer = json.loads(solve("zero.uai --json").stdout)
    assert (answer["log_z"], answer["marginals"], answer["stop"]) == ("-inf", None, "contradiction")
    assert "marginals are undefined" in solve("zero.uai").stdout
    assert solve("zero.uai --mar zero.MAR").exit_code == 2
    assert not (folder / "zero.MAR").exists()


@pytest.mark.parametrize(
    "options",
    ["--method guess", "--damping 1", "--start ones", "--mar a.uai", "--mar out --pr out", "--pr no/out"],
)
def test_bad_input_changes_nothing(folder, options):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert solve(f"a.uai {options}").exit_code == 2
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
