"""Certificates, and their file format. docs/proofs/format.md is the specification."""

import io
import json
import math
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from certify.check.core.errors import LimitReached, Rejected, require
from certify.check.core.limits import Limits
from certify.check.core.witness import Proof, Witness
from solvers.errors import InputError
from solvers.output import atomic_write

FORMAT = "certify-certificate"
VERSION = 1
MOST_MANIFEST_BYTES = 2**25
MOST_DEPTH = 100
# Parsed JSON is this much larger than its text, at worst.
_BYTES_A_CHARACTER = 32
_TYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in ("int8", "int16", "int32", "int64", "float32", "float64")
}
# What the zip, JSON and NumPy layers raise on a damaged file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError)
_MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError)


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """A claim about the model with this digest, and the proof of it. `certify.verify` checks it."""

    statement: str
    digest: str
    claim: Witness
    proof: Proof

    def __repr__(self) -> str:
        return f"<certificate of {self.statement} for model {self.digest[:12]}>"

    def to_bytes(self) -> bytes:
        """The contents of the file."""
        numbers = io.BytesIO()
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "statement": self.statement,
            "model": self.digest,
            "claim": _pack(self.claim, numbers),
            "proof": _pack_proof(self.proof, numbers),
        }
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, data in ("manifest.json", json.dumps(manifest)), ("numbers.bin", numbers.getvalue()):
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
        return packed.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file. A failed write leaves an existing one whole."""
        with atomic_write(path) as stream:
            stream.write(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes, *, memory: int | str | None = None) -> Self:
        """As `load`, from the contents of a file."""
        return cls._read(io.BytesIO(data), Limits.of(memory=memory))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, memory: int | str | None = None) -> Self:
        """Open a file that unpacks within `memory`. Nothing is proved until `certify.verify` replays it."""
        try:
            with Path(path).open("rb") as stream:
                return cls._read(stream, Limits.of(memory=memory))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    @classmethod
    def _read(cls, stream: BinaryIO, limits: Limits) -> Self:
        try:
            with zipfile.ZipFile(stream) as archive:
                text, data = archive.getinfo("manifest.json"), archive.getinfo("numbers.bin")
                require(text.file_size <= MOST_MANIFEST_BYTES, "the certificate's manifest is too large")
                limits.require_memory(3 * data.file_size + _BYTES_A_CHARACTER * text.file_size)
                manifest = json.loads(_member(archive, text))
                require(manifest["format"] == FORMAT, "this file is not a certificate")
                require(
                    manifest["version"] == VERSION,
                    f"it has format version {manifest['version']!r}; this release reads {VERSION}",
                )
                numbers = io.BytesIO(_member(archive, data))
            claim = _unpack(manifest["claim"], numbers)
            proof = _unpack_proof(manifest["proof"], numbers, MOST_DEPTH)
            require(not numbers.read(1), "the certificate holds numbers that nothing uses")
            limits.require_memory(data.file_size + 8 * (_entries(claim) + _entries_below(proof)))
            return cls(str(manifest["statement"]), str(manifest["model"]), claim, proof)
        except (Rejected, LimitReached):
            raise
        except _DAMAGE + _MISSHAPEN as error:
            raise Rejected(f"the file is damaged or is not a certificate ({error})") from None


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Reading a stated size of a deflated member never expands more than that."""
    require(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "unknown compression")
    with archive.open(member) as stream:
        return stream.read(member.file_size)


def _entries(witness: Witness) -> int:
    """Rules widen each entry to 8 bytes. An empty array's other axes count too: a rule may walk them."""
    return sum(math.prod(filter(None, array.shape)) for array in witness.arrays.values())


def _entries_below(proof: Proof) -> int:
    return _entries(proof.witness) + sum(map(_entries_below, proof.children))


def _narrowest(array: NDArray[Any]) -> str:
    if array.dtype.kind == "f":
        return "float32" if array.dtype == np.float32 else "float64"
    # A type that holds n holds −n − 1 too.
    size = max(int(array.max(initial=0)), -int(array.min(initial=0)) - 1)
    return next(name for name in ("int8", "int16", "int32", "int64") if size <= np.iinfo(name).max)


def _pack(witness: Witness, numbers: io.BytesIO) -> list[Any]:
    entries = []
    for name, array in witness.arrays.items():
        entries.append([name, type_name := _narrowest(array), array.shape])
        numbers.write(array.astype(_TYPES[type_name]).tobytes())
    return entries


def _unpack(entries: list[Any], numbers: io.BytesIO) -> Witness:
    arrays = {}
    for name, type_name, shape in entries:
        require(len(shape) <= 8 and all(type(n) is int and n >= 0 for n in shape), "an array has a bad shape")
        data = numbers.read(math.prod(shape) * _TYPES[type_name].itemsize)
        arrays[name] = np.frombuffer(data, _TYPES[type_name]).reshape(shape)
    return Witness(**arrays)


def _pack_proof(proof: Proof, numbers: io.BytesIO) -> dict[str, Any]:
    return {
        "kind": proof.kind,
        "witness": _pack(proof.witness, numbers),
        "children": [_pack_proof(child, numbers) for child in proof.children],
    }


def _unpack_proof(node: dict[str, Any], numbers: io.BytesIO, depth: int) -> Proof:
    require(depth > 0, f"the proof is more than {MOST_DEPTH} levels deep")
    witness = _unpack(node["witness"], numbers)
    children = tuple(_unpack_proof(child, numbers, depth - 1) for child in node["children"])
    return Proof(str(node["kind"]), witness, children)
