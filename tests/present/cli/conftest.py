import json

import pytest
from click.testing import CliRunner

from certify.present.cli.main import application


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line beside `a.uai`, whose Z is 21. With --json, `.data` is the answer."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.uai").write_text("MARKOV 2 2 3 1 2 0 1 6 1 2 3 4 5 6")

    def invoke(line):
        result = CliRunner().invoke(application(), line, catch_exceptions=False)
        result.data = json.loads(result.stdout) if "--json" in line else None
        assert "Traceback" not in result.stderr or result.exit_code == 70
        return result

    return invoke
