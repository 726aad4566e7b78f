"""An input with one natural reading is read. One with two is refused, and an option gives each."""

import io

import networkx
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import certify
import solvers
from solvers import Index, InputError
from solvers.formats.claim_files import read_claims
from solvers.formats.claims import claims_in
from tests.support import true_log_z

NAMED = "from,to,weight\nV1,V3,1\nV2,V3,0.5\nV3,V4,0.5\nV1,V4,-1\n"
NUMBERED = "i,j,J\n1,2,0.5\n2,3,-1\n3,4,0.25\n"
TAGS = "source,target,weight\nred,#ai,0.5\n#ai,#ml,0.9\n#ml,blue,0.4\nred,blue,0.3\nblue,green,0.2\n"
HEADED = "0,1,2\n0,2,0.5\n1,2,-0.25\n2,3,0.75\n3,4,0.5\n0,4,0.1\n"
MARKET = "%%MatrixMarket matrix "
PAIR = np.log(4 * np.cosh(0.5))  # Two spins, coupled by 0.5.


@pytest.fixture
def model(read, saved):
    def with_files(text, **options):
        files = {name: saved(options[name], name) for name in ("fields", "evidence") if name in options}
        return read(text, **({"convention": "ising"} | options | files))

    return with_files


def log_z(model):
    return pytest.approx(float(true_log_z(model)), abs=1e-6)


@pytest.mark.parametrize(
    ("text", "options", "right"),
    [
        *(
            (MARKET + text, {"convention": "qubo", "repeats": "sum"}, 2.650202)
            for text in (
                "coordinate real symmetric\n2 2 3\n1 1 1\n2 1 -2\n2 2 0.5",
                "array real symmetric\n2 2\n1\n-2\n0.5",
                "array real general\n2 2\n1\n-2\n-2\n0.5",
            )
        ),
        (MARKET + "coordinate unsigned-integer symmetric\n2 2 1\n2 1 1", {"beta": 0.5}, PAIR),
        ("*Vertices 3\n*Edges\n1 2 0.5", {}, 2.199556),
        ("3\n0 0 0.5\n1 1 0\n0 1 -1\n1 2 0.25", {"convention": "energy"}, 2.664267),
        ("3\n1 2 0.5\n2 3 0\n1 3 0", {}, 2.199556),
        ("0 1 {'weight': np.float64(0.5)}", {}, PAIR),
        ("(0, 0) (0, 1) 0.5", {}, PAIR),
        ("(0, 'a') ((0, 1), 2) {'weight': 0.5}", {}, PAIR),
        ("#2 3 0.7\n# Nodes: 2\n1 2 0.5", {}, PAIR),
        ("# weight,i,j\n1,2,3", {"beta": 0.5}, PAIR),
        (
            '"","from","to","weight"\n"1",1,2,1.2',
            {"convention": "binary", "fields": "1,-1\n2,-0.5\n3,0.0"},
            1.692023,
        ),
        ("b,a,1.2", {"convention": "binary", "fields": "a,-1\nc,0\nb,-0.5"}, 1.692023),
        (
            ",a,b,c\na,0,1.2,0\nb,1.2,0,0\nc,0,0,0",
            {"convention": "binary", "fields": "a,-1\nb,-0.5\nc,-Inf"},
            0.998876,
        ),
        (NAMED, {"fields": "# V4,V2,V3,V1\n0.4,2,-3,0.1"}, 6.683949),
        (NUMBERED, {"convention": "binary", "evidence": "1,1\n3,0"}, 1.667224),
        (NUMBERED, {"convention": "binary", "evidence": "3\t0\n1\t1"}, 1.667224),
        (NUMBERED, {"convention": "binary", "evidence": "Seen\nstate,variable\n1,1.0\n0,3.0"}, 1.667224),
        (NUMBERED, {"convention": "binary", "evidence": "2 0 1 2 0"}, 1.667224),
    ],
)
def test_one_reading_is_read(model, text, options, right):
    assert log_z(model(text, **options)) == right


@pytest.mark.parametrize(
    ("text", "options", "option", "readings"),
    [
        (HEADED, {}, "first_row", {"heading": 4.013581, "data": 5.217015}),
        ("N = 3\nfrom to weight more\n1 3 0.5 0", {}, "first_row", {"count": 2.199556, "heading": PAIR}),
        ("1\n1 2 0.5", {}, "first_row", {"heading": PAIR}),
        ("offset 3\n1 2 0.5", {}, "first_row", {"heading": PAIR}),
        ("0 1 0.5", {"fields": "0\n0\n0"}, "first_row", {"data": 2.199556}),
        (TAGS, {}, "comments", {"data": 4.123826, "skip": 2.956912}),
        (TAGS.replace("#", "%").replace(",", " "), {}, "comments", {"data": 4.123826, "skip": 2.956912}),
        (NAMED, {"fields": "0.1\n2\n-3\n0.4"}, "order", {"sorted": 6.683949, "listed": 6.673462}),
        (NAMED, {"fields": ",0\n0,0.1\n1,2\n2,-3\n3,0.4"}, "order", {"sorted": 6.683949, "listed": 6.673462}),
        (
            "1 3 1\n2 3 0.5\n3 4 0.5\n1 4 -1",
            {"fields": "V1,0.1\nV3,-3\nV2,2\nV4,0.4"},
            "order",
            {"sorted": 6.683949, "listed": 6.673462},
        ),
        (
            NUMBERED,
            {"convention": "binary", "evidence": "1\t1\n3\t0"},
            "evidence_format",
            {"pairs": 1.667224, "uai": 2.031187},
        ),
        (NUMBERED, {"convention": "binary", "evidence": "1 3 0"}, "evidence_format", {"uai": 2.031187}),
        ("0 1 0\n1 2 0", {"evidence": "1\n0\n1"}, "evidence_format", {"uai": np.log(4)}),
        ("0 1 0.5", {"evidence": "0,1\n1,1"}, "evidence_format", {"pairs": 0.5, "headed": PAIR - np.log(2)}),
        (
            MARKET + "coordinate pattern symmetric\n2 2 3\n1 1\n2 1\n2 2",
            {"beta": 0.5},
            "diagonal",
            {"ignore": PAIR, "fields": 1.840753},
        ),
        ("0 1\n1 2", {"beta": 0}, "file_format", {"matrix": np.log(4)}),
        ("NA,1,2\n1,0,0.5\n2,0.5,0", {}, "first_row", {"heading": PAIR}),
        ("1 0.5\n0.5 0.9999999999999998", {}, "diagonal", {"ignore": PAIR}),
        ("a a 1\na b 0.5\nb b 1", {}, "diagonal", {"ignore": PAIR}),
        ("0.25 0.5\n0.5 0.25", {"fields": "0.25\n0.25"}, "diagonal", {"fields": 1.840753}),
        (
            "c scale : 2\nc offset : 1.5\np qubo 0 1 1 0\n0 0 1",
            {"convention": None},
            "extras",
            {"apply": np.logaddexp(-3, -5), "ignore": np.logaddexp(0, -1)},
        ),
    ],
)
def test_two_readings_are_refused_and_an_option_gives_each(model, text, options, option, readings):
    with pytest.raises(InputError, match=f"{option}="):
        model(text, **options)
    for choice, right in readings.items():
        assert log_z(model(text, **options, **{option: choice})) == right


@pytest.mark.parametrize(
    ("text", "files", "cause"),
    [
        ("i,j,J\n3,1,\n1,2,0.5", {}, "the weight is empty"),
        ('"","V1","V2"\n"1",2,3\n"2",3,4\n"3",1,4\n"4",1,3', {}, "add a column of weights"),
        ("a,b,1", {"fields": "a,1\nb,2\nTotal,3"}, "3 fields were given for 2"),
        ("a,b,1", {"fields": "a,1\nb,-inf"}, "finite"),
        ("a,b,1", {"evidence": "#N/A,1"}, "'#N/A' is not a variable"),
    ],
)
def test_faulty_rows_are_not_taken_for_something_else(model, text, files, cause):
    with pytest.raises(InputError, match=cause):
        model(text, **files)


def test_an_archive_keeps_the_doubt_and_drops_no_parameter(model, tmp_path):
    solvers.write(model(NAMED), path := tmp_path / "saved.npz")
    with pytest.raises(InputError, match="order="):
        solvers.read(path, fields=[0.1, 2, -3, 0.4])
    assert log_z(solvers.read(path, fields=[0.1, 2, -3, 0.4], order="listed")) == 6.673462
    np.savez(path, i=[0], j=[1], J=[0.5], h=[0, 0], beta=2)
    with pytest.raises(InputError, match=r"'beta'.*extras=.ignore."):
        solvers.read(path)
    assert log_z(solvers.read(path, extras="ignore")) == PAIR


def test_the_reading_tells_the_fields_and_the_evidence(model):
    assert {"no fields", "no evidence"} <= set(model(NAMED, convention="binary").reading)
    reading = model(
        TAGS, comments="data", fields="1 0 0 0 0", order="listed", evidence="#ai = -1 # a note\nred = 1"
    ).reading
    assert {"fields on 1 of 5 variables, given apart", "evidence #ai = -1, red = 1"} <= set(reading)
    assert not {"no fields", "no evidence"} & set(reading)
    assert "no fields" in solvers.families.lattice(2).reading


def network(*states):
    table = [0.2, 0.3, 0.5][: len(states)]
    return solvers.FactorGraph([len(states)], [((0,), table)]).described(
        variable_names="A", state_names=[states]
    )


@pytest.mark.parametrize("states", [("True", "False"), ("yes", "no"), ("TRUE", "FALSE"), ("1", "0")])
def test_truth_values_go_by_name(states):
    for truth, weight in (True, 0.2), (np.False_, 0.3), ("true", 0.2):
        assert log_z(network(*states).given({"A": truth})) == np.log(weight)
    with pytest.raises(InputError, match=r"certify.Index\(1\)"):
        network(*states).given({"A": 1})
    assert log_z(network(*states).given({"A": Index(1)})) == np.log(0.3)


def test_a_truth_value_is_no_index():
    assert log_z(network(-1, 1).given({"A": True})) == np.log(0.3)
    with pytest.raises(InputError, match="True is not a state"):
        network("high", "low").given({"A": True})
    with pytest.raises(InputError, match="True is not a variable"):
        certify.marginals(solvers.families.lattice(2), variables=[True, False])


def test_an_integer_that_is_an_index_and_another_name_is_refused(model):
    with pytest.raises(InputError, match=r'write "1" for the name, or certify.Index\(1\)'):
        network(1, 2, 3).given({"A": 1})
    for state, weight in ("1", 0.2), (Index(1), 0.3), (3, 0.5), (0, 0.2):
        assert log_z(network(1, 2, 3).given({"A": state})) == np.log(weight)
    spins = model("1 1 2\n2 2 0")
    assert log_z(spins.given({"1": 1})) == 2.693147
    assert log_z(spins.given({Index(1): 1})) == 2.018150
    for question in {"variables": [1]}, {"pairs": [(0, 1)]}, {"events": [{1: 1}]}:
        with pytest.raises(InputError, match=r"Index\(1\)"):
            certify.marginals(spins, **question)
    with pytest.raises(InputError, match=r"Index\(1\)"):
        certify.audit(spins, beliefs={1: [0.5, 0.5]})
    result = certify.marginals(spins, pairs="edges", events=[({"2": 1}, {"1": 1})])
    assert result.lower[1][1] == result.lower[1, 1] == pytest.approx(0.5) == result.events[0].lower
    assert certify.audit(spins, beliefs={"2": [0.5, 0.5]}).verdict == "proven"


def test_beliefs_are_placed_by_their_labels_or_refused(model, saved):
    rows = [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6]]
    for beliefs in rows, np.array(rows), np.ravel(rows):
        with pytest.raises(InputError, match="order="):
            claims_in(model(NAMED), beliefs)
    assert (
        certify.audit(model("b a 1"), beliefs=solvers.belief_propagation(model("b a 1"))).verdict == "proven"
    )
    for first in 0, 1:
        assert claims_in(model(NUMBERED), dict(enumerate(rows, first))).beliefs.values[0] == 0.1
    for text in "name,false,true\nA,0.6,0.4", "# no,yes\n0.6,0.4":
        assert read_claims(saved(text), network("yes", "no")).beliefs.values.tolist() == [0.4, 0.6]
    for text in "name,cold,hot\n0,0.4,0.6", "rain,0.4,0.6":
        spin = solvers.families.lattice(1)
        with pytest.raises(InputError, match='order="listed"'):
            read_claims(saved(text), spin)
        assert read_claims(saved(text), spin.described(order="listed")).beliefs.values.tolist() == [0.4, 0.6]


def test_an_array_of_fields_needs_a_plain_order_of_the_nodes():
    for nodes in (0, 2, 1), "acb":
        graph, options = networkx.path_graph(nodes), {"convention": "ising", "weight": 1, "fields": [1, 2, 3]}
        with pytest.raises(InputError, match="order="):
            solvers.from_networkx(graph, **options)
        for order, field in ("listed", 2), ("sorted", 3):
            found = solvers.from_networkx(graph, **options, order=order)
            assert found.h[found.description.variable_indices[str(nodes[1])]] == field


def test_the_advice_on_an_asymmetric_matrix_keeps_its_couplings():
    for kind in np.array, scipy.sparse.csr_array:
        with pytest.raises(InputError, match=r"\(J \+ J.T\) / 2"):
            solvers.Ising(kind([[0, 0.1 + 0.2], [0.3, 0]]))
        with pytest.raises(InputError, match=r"pass J \+ J.T$"):
            solvers.Ising(kind([[0, 0.3], [0, 0]]))


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def resaved(table, headings):
    """A frame as pandas, NumPy and R's write.csv save it, with its own headings and with default ones."""
    pandas = pytest.importorskip("pandas")
    for frame in table, pandas.DataFrame(table.to_numpy().tolist()):
        yield from (frame.to_csv(), frame.to_csv(index=False), frame.to_csv(index=False, header=False))
        as_r = frame.copy()
        if isinstance(frame.index, pandas.RangeIndex):
            as_r.index = [str(row + 1) for row in frame.index]
        as_r.columns = list(map(str, table.columns)) if frame is table else headings
        yield as_r.to_csv(quoting=2)
    if table.to_numpy().dtype != object:
        yield written(lambda stream: np.savetxt(stream, table))
        yield written(lambda stream: np.savetxt(stream, table, header=" ".join(map(str, table.columns))))
        yield written(lambda stream: np.save(stream, table))


@pytest.mark.parametrize(
    "labels", [range(5), range(1, 6), ["V1", "V2", "V3", "V4", "V5"], ["#a", "b", "c", "d", "e"]]
)
@pytest.mark.parametrize("size", [2, 3, 4, 5])
@pytest.mark.parametrize("unit", [1, 0.25])
def test_samples_saved_again_by_other_programs_are_read_or_refused(model, labels, size, unit):
    pandas = pytest.importorskip("pandas")
    ends = [(0, 2), (1, 2), (0, 1), (2, 3), (0, 4)][:size]
    labels = list(labels)[: np.max(ends) + 1]
    rows = [(labels[u], labels[v], unit * (k + 3) * (-1) ** k) for k, (u, v) in enumerate(ends)]
    edges = pandas.DataFrame(rows, columns=["source", "target", "weight"])
    graph = networkx.from_pandas_edgelist(edges, edge_attr=True)
    matrix = networkx.to_pandas_adjacency(graph, labels)
    fields = pandas.DataFrame({"h": unit * np.arange(2, len(labels) + 2)}, labels)
    seen = pandas.DataFrame({"variable": labels[1:3], "state": [1, 0]})
    clean = edges.to_csv(index=False, quoting=2)
    truth = solvers.from_networkx(graph, convention="binary")
    with_fields = solvers.from_networkx(graph, convention="binary", fields=fields)
    observed = truth.given({str(label): str(state) for label, state in seen.to_numpy()})
    writers = (
        networkx.write_edgelist,
        networkx.write_weighted_edgelist,
        networkx.write_pajek,
        networkx.write_adjlist,
    )
    models = [
        *resaved(edges, ["V1", "V2", "V3"]),
        *resaved(matrix, [f"V{k + 1}" for k in range(len(labels))]),
        *(written(lambda stream, write=write: write(graph, stream)) for write in writers),
        written(lambda stream: scipy.io.mmwrite(stream, matrix.to_numpy())),
        written(lambda stream: scipy.io.mmwrite(stream, scipy.sparse.coo_array(matrix))),
        written(lambda stream: scipy.sparse.save_npz(stream, scipy.sparse.csr_array(matrix))),
    ]
    evidence = [*resaved(seen, ["V1", "V2"]), seen.set_index("variable").rename_axis(None).to_csv()]
    cases = [
        *((text, {}, truth) for text in models),
        *((clean, {"fields": text}, with_fields) for text in resaved(fields, ["x"])),
        *(
            (clean, {"fields": text}, with_fields)
            for text in resaved(fields.T, [f"V{k + 1}" for k in range(len(labels))])
        ),
        *((clean, {"evidence": text}, observed) for text in evidence),
    ]
    read = 0
    for text, files, right in cases:
        try:
            found = model(text, convention="binary", **files)
        except InputError:
            continue
        read += 1
        assert float(true_log_z(found)) == log_z(right), (text, files)
    assert read > len(cases) / 3
