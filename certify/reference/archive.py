"""The certificate file and the model's digest, as docs/proofs/format.md specifies them."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from typing import Any

import numpy as np

from certify.reference.frame import NotProved, OtherStatement, OverBudget, ProofNode, need

LARGEST_MANIFEST = 32 << 20
DEEPEST_PROOF = 100
TYPES = ("int8", "int16", "int32", "int64", "float32", "float64")
# What the zip, JSON and NumPy readers raise on damaged bytes, and indexing on a manifest of another form.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
)


def digest(model: Any) -> str:
    if hasattr(model, "J"):
        word, integers, reals = b"Ising", [model.i, model.j], [model.J, model.h]
    else:
        word, reals = b"FactorGraph", [model.log_tables]
        integers = [model.cardinalities, model.scope_offsets, model.scope_variables]
    arrays = [np.asarray(array, "<i8") for array in integers]
    arrays += [np.add(array, 0.0).astype("<f8") for array in (*reals, [model.offset, model.slack])]
    parts = (len(array).to_bytes(8, "little") + array.tobytes() for array in arrays)
    return hashlib.sha256(word + b"".join(parts)).hexdigest()


def read(data: bytes, memory: float) -> tuple[str, ProofNode]:
    """The digest, and the claim as a node whose one child is the proof."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            need(sorted(archive.namelist()) == ["manifest.json", "numbers.bin"], "this is not a certificate")
            need(archive.getinfo("manifest.json").file_size <= LARGEST_MANIFEST, "the manifest is too large")
            if sum(member.file_size for member in archive.infolist()) > memory:
                raise OverBudget("the certificate needs more memory to open")
            manifest = json.loads(_member(archive, "manifest.json"))
            numbers = io.BytesIO(_member(archive, "numbers.bin"))
        need(manifest["format"] == "certify-certificate", "this is not a certificate")
        need(manifest["version"] == 1, "the certificate is not of version 1")
        need(isinstance(manifest["statement"], str), "the certificate's statement is malformed")
        if manifest["statement"] != "log-z":
            raise OtherStatement(
                f"the reference checker covers log Z only, and this is about {manifest['statement']!r}"
            )
        root = {"kind": "log-z", "witness": manifest["claim"], "children": [manifest["proof"]]}
        claim = _node(root, numbers, depth=0)
        need(not numbers.read(1), "numbers are left over after the proof")
        return manifest["model"], claim
    except DAMAGE as error:
        raise NotProved(f"the certificate is damaged ({error})") from error


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    need(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "the compression is unknown")
    with archive.open(member) as stream:
        return stream.read(member.file_size)  # Never inflate more than was declared.


def _node(entry: Any, numbers: io.BytesIO, depth: int) -> ProofNode:
    need(depth <= DEEPEST_PROOF, "the proof is too deep")
    parts = entry["kind"], entry["witness"], entry["children"]
    need(tuple(map(type, parts)) == (str, list, list), "a node of the proof is malformed")
    arrays: dict[str, np.ndarray] = {}
    for name, type_name, shape in entry["witness"]:
        need(type_name in TYPES and name not in arrays, "an array is repeated or of an unknown type")
        need(all(type(length) is int and length >= 0 for length in shape), "an array's shape is malformed")
        dtype = np.dtype(type_name).newbyteorder("<")
        arrays[name] = np.frombuffer(numbers.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    return ProofNode(entry["kind"], arrays, [_node(child, numbers, depth + 1) for child in entry["children"]])
