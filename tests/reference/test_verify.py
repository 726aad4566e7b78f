"""`verify` with `reference`: its results, refusals and exit statuses."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import certify
import solvers
from certify.present.cli.main import application

STORED = Path(__file__).parents[1] / "stored"
MODEL, CERTIFICATE = solvers.read(STORED / "core.uai"), STORED / "core.cert"


def command(model, certificate, *options):
    return CliRunner().invoke(
        application(), ["verify", str(STORED / model), str(STORED / certificate), *options]
    )


def test_it_states_the_same_claim():
    assert certify.verify(MODEL, CERTIFICATE, reference=True) == certify.verify(MODEL, CERTIFICATE)
    result = certify.log_z(MODEL, methods=["exact"], size=0)
    assert certify.verify(MODEL, result.certificate, reference=True).upper == result.upper
    second = command("core.uai", "core.cert", "--json", "--reference")
    assert (second.exit_code, second.stdout) == (0, command("core.uai", "core.cert", "--json").stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("search.uai core.cert", 1, "another model"),
        ("core.uai core.uai", 1, "damaged"),
        ("core.uai missing.cert", 2, "missing.cert"),
        ("marginals.uai marginals.cert", 2, "log Z only"),
        ("mixture.npz mixture.cert --time 0.01", 3, "time"),
        ("innovations.npz innovations.cert --memory 1M", 3, "memory"),
    ],
)
def test_exit_statuses(arguments, status, words):
    result = command(*arguments.split(), "--reference", "--json")
    assert result.exit_code == status
    assert words in result.stdout


@pytest.mark.parametrize("member", ["manifest.json", "numbers.bin", None])
def test_damaged_bytes_are_rejected_or_still_true(member, tmp_path):
    rng, truth, rejected = np.random.default_rng(0), certify.verify(MODEL, CERTIFICATE), 0
    with zipfile.ZipFile(CERTIFICATE) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(100):
        damaged = bytearray(parts[member] if member else CERTIFICATE.read_bytes())
        damaged[rng.integers(len(damaged))] = rng.choice(list(b'0129-[]"\x00\xff'))
        if member:
            with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
                for name, part in (parts | {member: bytes(damaged)}).items():
                    archive.writestr(name, part)
            damaged = stream.getvalue()
        (tmp_path / "damaged.cert").write_bytes(damaged)
        try:
            claim = certify.verify(MODEL, tmp_path / "damaged.cert", reference=True)
            assert (truth.lower + truth.upper) / 2 in claim
        except (certify.Rejected, certify.LimitReached, certify.InputError):
            rejected += 1
    assert rejected > 50
