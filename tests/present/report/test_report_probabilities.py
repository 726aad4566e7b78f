"""What a report leads with, and which probabilities it shows."""

import re
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import certify
from certify import families
from certify.generate.log_z.method import DEFAULT_METHODS
from certify.present.numbers import short_ends
from certify.present.report import probabilities, work

NETWORK = """
variable flu { type discrete [ 2 ] { yes, no }; }
variable fever { type discrete [ 2 ] { yes, no }; }
variable cough { type discrete [ 3 ] { dry, wet, absent }; }
probability ( flu ) { table 0.1, 0.9; }
probability ( fever | flu ) { (yes) 0.8, 0.2; (no) 0.05, 0.95; }
probability ( cough | flu ) { (yes) 0.6, 0.3, 0.1; (no) 0.1, 0.1, 0.8; }
"""


def report_of(model, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(work, "DEFAULT_METHODS", ())
        return certify.report(model, time=600, **options)


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    (path := tmp_path_factory.mktemp("network") / "flu.bif").write_text(NETWORK)
    return report_of(certify.read(path), evidence={"fever": "yes"})


@pytest.fixture(scope="module")
def chain():
    return report_of(families.lattice((1, 3), 0.3, 0.1).described(variable_names=["ann", "bob", "cy"]))


@pytest.fixture
def text_of(parse):
    return lambda report: " ".join(parse(report.to_html().replace("<t", " <t")).text.split())


def widened(report, *variables):
    """As if the time had run out on these variables."""
    boxes = report.marginals
    lower, upper = boxes.box.lower.copy(), boxes.box.upper.copy()
    for v in variables:
        own = slice(*boxes.lower.offsets[v : v + 2])
        lower[own], upper[own] = 1e-20, 1.0
    box = replace(boxes.box, lower=lower, upper=upper)
    return replace(report, marginals=replace(boxes, box=box, stop=boxes.stop.TIME))


def test_a_network_leads_with_its_probabilities_and_no_physics(diagnosis, text_of):
    text = text_of(diagnosis)
    assert text.startswith("What is proved about flu.bif") and "given the evidence fever = yes" in text
    # P(flu | fever) = 0.08 / 0.125.
    first = text.index("flu yes 0.6399 to 0.6401 no 0.3599 to 0.3601 cough dry 0.4199 to 0.4201")
    assert text.index("Observed or certain: fever = yes.") < first < text.index("log Z")
    assert "energy" not in text and "narrow" not in text[:first]
    assert "flu = yes" in text and "flu = no" not in text
    assert str(diagnosis).startswith("marginals of 3 variables")


def test_z_is_stated_as_the_probability_of_the_evidence(diagnosis, text_of):
    lower, upper = re.search(r"probability of the evidence.*? Z (\S+) (\S+)", text_of(diagnosis)).groups()
    assert Fraction(lower) <= Fraction(1, 8) <= Fraction(upper) < Fraction(lower) + Fraction(1, 10**12)


@pytest.mark.parametrize("names", [None, ["1", "2", "(0, 3)"]])
def test_a_model_without_names_leads_with_log_z(names, text_of):
    text = text_of(report_of(families.lattice((1, 3), 0.3, 0.1).described(variable_names=names)))
    assert text.index("log Z") < text.index("Free energy") < text.index("Probabilities")


def test_an_interval_that_says_nothing_is_left_out_with_advice(chain, text_of):
    assert "What may narrow" not in text_of(chain)
    partial = widened(chain, 1)
    text = text_of(partial)
    assert "1 variable is left out, with no interval narrower than 0.9: bob." in text
    assert text.count("bob") == 1 and "ann 0 0." in text
    assert all(option in text for option in ("--variable", "--time", "--risk"))
    assert partial.to_dict()["marginals"]["upper"][1] == [1, 1]


def test_where_no_interval_says_anything_none_is_drawn(chain, text_of, parse):
    blank = widened(replace(chain, log_z=replace(chain.log_z, lower=chain.log_z.lower - 30)), 0, 1, 2)
    text = text_of(blank)
    assert "Nothing useful was proved" in text and "known only to within 31" in text
    assert "A small risk" not in text and "ann" not in text.split()
    assert not any("probability" in image.itertext() for image in parse(blank.to_html()).images)


def test_many_variables_are_folded_away_and_many_states_cut_to_the_likeliest(monkeypatch, text_of):
    monkeypatch.setattr(probabilities, "_STATES_IN_VIEW", 8)
    monkeypatch.setattr(probabilities, "_MOST_STATES", 12)
    tables = [([0], np.arange(1, 21)), *(([v], [1, 2]) for v in range(1, 6))]
    text = text_of(report_of(certify.FactorGraph([20, *[2] * 5], tables).described(variable_names="abcdef")))
    assert "a 12 0.0619 to 0.0620" in text and "12 more states, with at most 0.058 each" in text
    assert "2 more variables b 0 0.3333 to 0.3334" in text and "the other 3 variables" in text


def test_short_ends_are_rounded_outward():
    for value in (10 ** np.random.default_rng(0).uniform(-8, 0, 300)).tolist():
        lower, upper = map(Decimal, short_ends(value, value))
        assert lower <= Decimal(value) <= upper <= lower * Decimal("1.1")


def test_every_method_is_described(chain, text_of):
    own = dict.fromkeys(DEFAULT_METHODS, chain.log_z)
    text = text_of(replace(chain, log_z=replace(chain.log_z, by_method=own)))
    table = text[text.index("Method Lower bound") :]
    assert all(re.search(rf" {name} (?!none)[A-Za-z]", table) for name in DEFAULT_METHODS)
