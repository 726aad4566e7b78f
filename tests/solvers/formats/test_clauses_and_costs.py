import math
from itertools import product

import numpy as np
import pytest

import certify
import solvers
from solvers import InputError
from solvers.formats import wcsp

RING = "c covers of a ring\np cnf 4 4\n1 2 0\n2 3 0\n3 4 0\n1 4 0\n"
COSTS = "name 2 3 3 100\n2 3\n2 0 1 1 2\n0 1 100\n1 2 0\n1 1 0 1\n2 3\n0 2 0\n"


def assert_z(model, z):
    found = certify.log_z(model, methods="exact")
    assert [found.lower, found.upper] == pytest.approx([math.log(z) if z else -math.inf] * 2, abs=1e-10)


@pytest.mark.parametrize(
    ("text", "z"),
    [
        (RING, 7),
        (RING + "%\n0\n", 7),
        ("p cnf 5 4\n1 2 0 2\nc between\n3 0 3 4 0 1 4 0", 14),
        ("p cnf 3 0", 8),
        ("p cnf 1 1\n0", 0),
        ("p cnf 2 2\n1 -1 0\n2 2 0\nc p show 1 2 0\nc weights are absent", 2),
        ("c p weight 1 3/10 0\np cnf 2 1\n-1 0\nc p weight 2 2.5e0 0\nc p weight -2 0 0", 0.7 * 2.5),
        ("p cnf 1 1\n-1 0\nc p weight 1 0.99999999999999999999 0", 1e-20),
        ("p wcnf 2 2 10\n10 1 2 0\n3 -1 0\n", 1 + 2 * math.exp(-3)),
        ("c new layout\nh 1 2 0\n3 -1 0\n0 2 0\n", 1 + 2 * math.exp(-3)),
        (COSTS, math.exp(-2) * (3 / math.e + math.exp(-4) + math.exp(-3))),
    ],
)
def test_values(read, text, z):
    assert_z(read(text), z)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("soft", [False, True])
def test_clauses_of_any_length_against_enumeration(read, seed, soft):
    rng, states = np.random.default_rng(seed), np.array(list(product([-1, 1], repeat=12)))
    clauses = [(rng.permutation(12)[:k] + 1) * rng.choice([-1, 1], k) for k in range(2, 13)]
    clauses += [rng.integers(1, 13, 9) * rng.choice([-1, 1], 9, p=[0.1, 0.9]) for _ in range(3)]
    failed = sum((states[:, abs(clause) - 1] * clause < 0).all(axis=1) for clause in clauses)
    lines = ["2 " * soft + " ".join(map(str, clause)) + " 0" for clause in clauses]
    model = read(f"p {'w' * soft}cnf 12 {len(lines)}\n" + "\n".join(lines))
    assert_z(model, np.exp(-2 * failed).sum() if soft else (failed == 0).sum())


def test_a_long_clause_stays_small(read):
    model = read(f"p cnf 1000 1\n{' '.join(map(str, range(1, 1001)))} 0")
    assert model.entry_count <= 16 * 1000
    assert_z(model.given({str(variable): 0 for variable in range(3, 1001)}), 3)


def test_a_cost_just_below_a_huge_bound_is_no_zero(read):
    assert not read(f"p wcnf 1 1 {2**63}\n{2**63 - 1} 1 0").has_zeros
    assert read(f"p wcnf 1 1 {2**63}\n{2**63} 1 0").has_zeros


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RING + "1 3 0", "line 2: .* the file has 5; .*miscounts=.allow"),
        (RING[:-2], "line 6: .* does not end in 0"),
        (RING.replace("3 4", "3 5"), "line 5: a literal"),
        (RING + "c p show 1 2 0", "projected"),
        (RING + "c ind 1 2 0", "projected"),
        (RING + "c p weight 1 -0.5 0", "line 7: .* not negative"),
        (RING + "c p weight 1 1/0 0", "line 7"),
        (RING + "c p weight 1 1e-400 0", "range of float64"),
        (RING + "c p weight 5 0.5 0", "declared literal"),
        (RING + "c p weight 1 2 0", "-1 needs one too"),
        (RING + "c p weight 1 0.5 0\nc p weight 1 0.25 0", "another weight"),
        (RING + "w 1 0.3", "c p weight"),
        (RING + "c weights 0.3 0.7", "c p weight"),
        ("p cnf 99999999999 0", "number of variables"),
        ("p wcnf 2 2 10\n10 1 0 2 2 0\n", "one clause"),
        (COSTS.replace("100", "5"), "convention=.energy"),
        (COSTS.replace("1 2 0\n", "0 1 0\n"), "twice"),
        (COSTS.replace("1 1 0 1\n2 3", "1 1 -1 salldiff var 1"), "global functions"),
        (COSTS + "0 1 0", "should end"),
        ("% by Hugin\nnet\n{\n}\nnode a\n{ states = (1 2); }", "Hugin NET .*pyagrum"),
        ('<?xml version="1.0"?>\n<BIF VERSION="0.3">', "XMLBIF .*pyagrum"),
        ('<?xml version="1.0"?>\n<smile version="1.0">', "XDSL .*pyagrum"),
        ('{"problem": {"name": "a", "mustbe": "<9.0"}}', "CFN .*pytoulbar2"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_that_settle_a_refusal(read):
    assert_z(read(RING + "1 3 0", miscounts="allow"), 6)
    assert read(COSTS.replace("100", "5"), convention="energy").digest == read(COSTS).digest
    assert_z(read(RING, file_format="edges", convention="ising"), 16)


def test_a_cost_file_that_ends_in_its_header_is_refused():
    with pytest.raises(InputError, match="ends before the upper bound"):
        wcsp.read(b"name 0 3 0", energy=False)


def test_the_conversion_of_dimods_json_works_as_told(saved, tmp_path, monkeypatch):
    import json
    import re

    import dimod

    monkeypatch.chdir(tmp_path)
    text = json.dumps(dimod.BQM({"a": 1}, {}, 0, "SPIN").to_serializable())
    with pytest.raises(InputError, match="dimod's JSON") as refusal:
        solvers.read(saved(text, "model.json"))
    steps = re.search("load it with (.*), and save it with (.*)", str(refusal.value)).groups()
    with (tmp_path / "model.json").open() as stream:
        exec("\n".join(steps), {"json": json, "dimod": dimod, "certify": certify, "open": lambda _: stream})
    assert_z(solvers.read("model.npz"), 2 * math.cosh(1))
