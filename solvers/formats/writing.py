"""`write`: save a model in the format that the file's name asks for."""

from solvers.errors import InputError
from solvers.formats import libdai, npz, uai
from solvers.formats.files import FilePath, about, extension, writing
from solvers.formats.options import checked_option
from solvers.models import Model, require_model, to_factor_graph

_FORMATS = ("uai", "bayes", "lg", "fg", "npz")


def write(model: Model, path: FilePath, *, file_format: str | None = None) -> None:
    """Save as `.uai`, `.LG`, `.fg` or `.npz`, compressed if `.gz` or `.xz` follows. The write is atomic.

    Only `.npz` keeps every bit, the slack and the names. The text formats keep the constant and the zeros,
    and each weight to 16 digits. `file_format` ("uai", "bayes", "lg", "fg" or "npz") overrides the name.

    "bayes" writes a BAYES header, if the scopes form a Bayesian network. In text, the constant becomes one
    more factor. A table with log weights beyond ±700 is written as k copies of its k-th root, so that other
    programs meet no overflow and no false zero.
    """
    require_model(model)
    file_format = checked_option(file_format, "file_format", _FORMATS)
    with about(path):
        named = extension(path).removeprefix(".")
        chosen = file_format or named
        if chosen not in _FORMATS:
            raise InputError("the name must end in .uai, .LG, .fg or .npz, or file_format must be given")
        if (chosen == "lg") != (named == "lg"):
            raise InputError("only the extension tells log weights from weights: use .LG for them alone")
    with writing(path) as stream:
        if chosen == "npz":
            npz.write(model, stream)
        elif chosen == "fg":
            libdai.write(to_factor_graph(model), stream)
        else:
            uai.write(to_factor_graph(model), stream, log=chosen == "lg", bayes=chosen == "bayes")
