"""Formats that are known and not read, each with a way to convert it."""

import re

from solvers.errors import InputError

_OPENING_BYTES = 2**14
_BY_PYAGRUM = 'convert it with pyagrum.saveBN(pyagrum.loadBN("model.{}"), "model.bif")'
_BY_DIMOD = (
    "load it with bqm = dimod.BinaryQuadraticModel.{}, "
    'and save it with certify.write(certify.from_dimod(bqm), "model.npz")'
)
_XML = rb"(?s)(?:\xef\xbb\xbf)?\s*+(?=<).*?"
_FORMATS = {
    "MATLAB": (rb"MATLAB", "pass the arrays to certify.Ising or certify.families.rbm"),
    "Hugin NET": (
        rb"(?:\xef\xbb\xbf|\s|%[^\n]*+)*+(?:net|(?:class|(?:discrete\s++)?node)\s++\w++)\s*+\{",
        _BY_PYAGRUM.format("net"),
    ),
    "XMLBIF": (_XML + rb"<(?:BIF|bif)\b", _BY_PYAGRUM.format("bifxml")),
    "XDSL": (_XML + rb"<smile\b", _BY_PYAGRUM.format("xdsl")),
    "dimod's JSON": (
        rb'(?s)(?:\xef\xbb\xbf)?\s*+\{.*?"(?:BinaryQuadraticModel|linear_biases|quadratic_biases)"',
        _BY_DIMOD.format('from_serializable(json.load(open("model.json")))'),
    ),
    "dimod's binary": (rb"DIMODBQM", _BY_DIMOD.format('from_file(open("model.bqm", "rb"))')),
    "toulbar2's CFN": (
        rb'(?:\xef\xbb\xbf|\s|#[^\n]*+)*+[{\[]\s*+"?problem\b',
        'convert it with p = pytoulbar2.CFN(); p.Read("model.cfn"); p.Dump("model.wcsp"). '
        "That prints a factor and a shift of the costs: "
        "give --beta 1/factor as a decimal, and add shift/factor to log Z",
    ),
}


def refuse_foreign(data: bytes) -> None:
    for name, (opening, remedy) in _FORMATS.items():
        if re.match(opening, data[:_OPENING_BYTES]):
            raise InputError(f"{name} files are not read; {remedy}")
