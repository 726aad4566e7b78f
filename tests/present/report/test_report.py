import json
import math
import os
import re
import shutil
import signal
import subprocess
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import certify
import solvers
from certify.api.log_z.result import Step
from certify.present.report import contents, work
from solvers import families
from tests.support import assert_holds, true_log_z

TIME = 600  # These models end by themselves long before.
TABLES = solvers.FactorGraph([2, 3], [((0, 1), [1, 2, 3, 4, 5, 6])])


@pytest.fixture(scope="module")
def report(named):
    return certify.report(solvers.scaled(named, 0.7), time=TIME)


@pytest.fixture(scope="module")
def page(report, parse):
    return parse(report.to_html())


def test_the_report_holds_the_truth_by_every_method(report):
    data, truth = report.to_dict(), true_log_z(report.model)
    assert_holds(report.log_z, truth)
    for own in report.log_z.by_method.values():
        assert_holds(own, truth)
    assert next(iter(data["by_method"])) == "exact"
    assert data["by_method"]["mean-field"]["upper"] == math.inf
    for key, divisor in ("per_variable", "6"), ("free_energy", "-0.7"), ("free_energy_per_variable", "-4.2"):
        for end in data["lower"], data["upper"]:
            assert data[key]["lower"] <= Fraction(end) / Fraction(divisor) <= data[key]["upper"]
        assert data[key]["width"] < 1e-11


def test_the_verdict_is_that_of_the_audit(report):
    assert report.audit.verdict == certify.audit(report.model).verdict == "refuted"
    assert certify.report(TABLES, time=TIME).audit.verdict == "proven"


def test_the_page_needs_nothing_from_outside(page):
    assert not {"script", "iframe", "object", "embed", "base", "form"} & set(page.tags)
    assert all(address.startswith("data:") for address in page.values("src") + page.values("href"))
    assert not any(name.startswith("on") or name in ("srcset", "style") for name, _ in page.attributes)
    assert not re.search(r"url\(|@import", page.css)
    assert any(value.startswith("default-src 'none'") for value in page.values("content"))
    assert len(page.images) >= 3
    for element in (element for image in page.images for element in image.iter()):
        assert all(value.startswith("#") for name, value in element.items() if name.endswith("href"))


def test_names_stay_text(page):
    assert not {"i", "u"} & set(page.tags)
    assert page.tags.count("img") == page.tags.count("figure")
    labels = [text for image in page.images for text in image.itertext()]
    for name in "$x^$", "<script>", '"><img src=x>', "{{7*7}}", r"a\u202eb\x00", "é&amp;":
        assert f"{name} = $_$" in page.text
        assert f"{name} = $_$" in labels


def test_printed_ends_are_rounded_outward(report, page):
    data = report.to_dict()
    rows = {"log Z": data, "log Z per variable": data["per_variable"], "−log Z / β": data["free_energy"]}
    for label, own in rows.items():
        lower, upper = re.search(rf"{label}\n(-?[\d.]+)\n(-?[\d.]+)\n", page.text).groups()
        assert Decimal(lower) <= Decimal(own["lower"]) <= Decimal(own["upper"]) <= Decimal(upper)


def test_the_certificates_in_the_page_verify_a_model_saved_as_it_says(report, page, tmp_path):
    assert page.commands[0] == 'certify.write(report.model, "model.npz")'
    solvers.write(report.model, tmp_path / "model.npz")
    model = solvers.read(tmp_path / "model.npz")
    proved = [certify.verify(model, certify.Certificate.from_bytes(data)) for data in page.downloads.values()]
    assert [each.statement for each in proved] == ["log-z", "marginals", "convergence"]
    assert (proved[0].lower, proved[0].upper) == (report.log_z.lower, report.log_z.upper)


def test_json_is_strict_and_keeps_names_exactly(report, tmp_path):
    report.save(tmp_path / "report.json")
    data = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert tuple(data["marginals"]["variable_names"]) == report.model.description.variable_names
    assert data["marginals"]["lower"] == report.marginals.lower.tolist()
    assert data["by_method"]["mean-field"]["upper"] == "inf"


def test_a_notebook_shows_the_page_in_a_frame(report, parse):
    framed = parse(parse(report._repr_html_()).values("srcdoc")[0])
    assert len(framed.images) >= 3
    assert not framed.downloads


def test_width_is_drawn_against_time(report, parse):
    steps = Step(0.0, 10.0, 0.01), Step(4.0, 5.0, 2.0)
    page = parse(replace(report, log_z=replace(report.log_z, history=steps)).to_html())
    assert any("seconds" in image.itertext() for image in page.images)


def test_nothing_is_proved_twice(monkeypatch):
    calls = []

    def counted(call, *arguments, **options):
        calls.append((call.__name__, options.get("methods")))
        return call(*arguments, **options)

    for name in "log_z", "marginals", "convergence", "belief_propagation":
        monkeypatch.setattr(work, name, partial(counted, getattr(work, name)))
    report = certify.report(TABLES, time=TIME)
    assert len(calls) == len(set(calls)) > 4
    assert ("log_z", "exact") not in calls
    assert report.audit.log_z is report.log_z
    assert report.audit.marginals is report.marginals


ODD_LOOP = solvers.FactorGraph([2] * 3, [(pair, [0, 1, 1, 0]) for pair in ((0, 1), (1, 2), (0, 2))])


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (solvers.FactorGraph([2], [([0], [0, 0])]), "Z = 0"),
        (ODD_LOOP, "BP's answer is refuted"),
        (solvers.FactorGraph([], []), "The model has no variables"),
        (solvers.scaled(TABLES, 0), "the free energy is not defined"),
        (solvers.FactorGraph([1], [([0], [2])]), "Observed or certain: x0 = 0"),
    ],
)
def test_degenerate_models_are_put_in_words(model, words, parse):
    report = certify.report(model, time=TIME)
    text = parse(report.to_html()).text
    assert words in text
    assert not re.search(r"\b(nan|None)\b", text)
    assert_holds(report.log_z, true_log_z(model))
    assert json.loads(report.to_json())["model"]["variables"] == model.variable_count


def test_with_no_time_an_infinite_end_is_explained(parse):
    report = certify.report(ODD_LOOP, time=1e-9)
    assert (report.log_z.lower, report.marginals, report.audit) == (-math.inf, None, None)
    text = parse(report.to_html()).text
    assert "Z may be 0" in text
    assert "the time was too short" in text


@pytest.mark.parametrize("moment", [" s: log Z", "BP's estimate", "the regimes", "the marginals"])
def test_ctrl_c_gives_a_report_of_what_there_is(moment, tmp_path):
    def progress(line):
        if moment in line:
            signal.raise_signal(signal.SIGINT)

    model = families.torus((3, 3), 0.3, 0.1)
    report = certify.report(model, tmp_path / "report.json", time=TIME, progress=progress)
    assert report.marginals is None
    assert json.loads((tmp_path / "report.json").read_text())["run"]["interrupted"]
    assert_holds(certify.verify(model, report.log_z.certificate), true_log_z(model))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_does_not_spoil_the_writing(report, tmp_path, monkeypatch):
    monkeypatch.setattr(type(report), "to_html", lambda _: signal.raise_signal(signal.SIGINT) or "page")
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == "page"


def test_a_large_model_has_a_sample_of_marginals_and_a_small_page(monkeypatch, parse):
    monkeypatch.setattr(work, "DEFAULT_METHODS", ())
    monkeypatch.setattr(contents, "MOST_CERTIFICATE_BYTES", 1000)
    model = solvers.Ising.from_edges([0], [1], [0.5], np.random.default_rng(0).normal(size=12_000))
    report = certify.report(model, time=TIME)
    page = parse(html := report.to_html())
    assert len(html) - 4 / 3 * len(page.downloads["model.log-z.cert"]) < 500_000
    assert "sample of 1,000 of the 12,000" in page.text
    assert "too large to hold" in page.text
    # What was not examined is not proven.
    assert report.audit.verdict == "undecided"


def test_marginals_that_may_be_undefined_say_so(report, parse):
    doubtful = replace(report.marginals, box=replace(report.marginals.box, defined=False))
    assert "hold if Z > 0" in parse(replace(report, marginals=doubtful).to_html()).text


@pytest.mark.parametrize(
    "options",
    [{"time": 0}, {"time": None}, {"time": math.inf}, {"tolerance": -1}, {"seed": -1}, {"output": "r.PDF"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(solvers.InputError):
        certify.report(families.lattice((2, 2)), **options)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_page_and_it_requests_nothing(report, tmp_path):
    report.save(page := tmp_path / "report.html")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--dump-dom",
        "--enable-logging=stderr",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(
        ["chromium", *flags, page.as_uri()], capture_output=True, text=True, check=True, timeout=120
    )
    assert "Audit of belief propagation" in shown.stdout
    # The page's policy forbids every request, and the console reports any attempt.
    assert "CONSOLE" not in shown.stderr
