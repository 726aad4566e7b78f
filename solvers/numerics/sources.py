"""A digest of all the source that a kernel can be built from, which keys its cache."""

import hashlib
import os
from functools import cache
from pathlib import Path

# Imports run one way, so a kernel sees its own layer and those before it, and nothing of later ones.
_LAYERS = "solvers", "certify.check", "certify.derived", "certify.generate", "certify"
_ROOT = Path(__file__).parents[2]


def source_digest(module: str, path: str) -> bytes:
    """For a module in this file. One from outside the project counts with the files beside it."""
    for place, layer in enumerate(_LAYERS, 1):
        if module.startswith(f"{layer}."):
            return b"".join(_digest(_ROOT / own.replace(".", "/"), True) for own in _LAYERS[:place])
    return source_digest("certify.", path) + _digest(Path(path).parent, False)


@cache
def _digest(folder: Path, with_subfolders: bool) -> bytes:
    """Every command waits for this, and `Path.glob` takes twice as long."""
    sources = []
    for place, inner, names in os.walk(folder):
        inner[:] = sorted(set(inner) - {"__pycache__"}) if with_subfolders else []
        sources += [Path(place, name).read_bytes() for name in sorted(names) if name.endswith(".py")]
    if not sources:
        raise FileNotFoundError(f"there is no source in {folder}")
    return hashlib.sha256(b"\0".join(sources)).digest()
