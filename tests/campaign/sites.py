"""The checker's hypothesis tests and rounding terms, found in its syntax trees, and how to remove each."""

import ast
import gc
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import certify.check

ROOT = Path(certify.check.__file__).parent
_CONSTANTS = re.compile(r"UNIT|TINY|_PAD|(?!_?LARGEST)\w*_ERROR")
# The factors that raise a result to pay for its roundings.
_RAISING_FACTOR = re.compile(r"margin|1 \+ 2\.0 \*\* \(-\d+\)")
_COMPILERS = {"kernel", "lean_kernel", "helper", "routine", "section"}
# The places of the error terms among a call's arguments.
_ERROR_ARGUMENTS = {
    "total_error": slice(None),
    "widened": slice(None),
    "around": slice(1, 2),
    "enclose": slice(1, 2),
    "between": slice(2, 3),
    "charge": slice(2, 3),
}
# What a directed rounding becomes: it is turned the other way.
_TURNED = {
    "up": "__import__('numpy').nextafter(({0})[0], -1e999)",
    "down": "__import__('numpy').nextafter(({0})[0], 1e999)",
    "sum_up": "-sum_up(*(-term for term in ({0})))",
    "sum_down": "-sum_down(*(-term for term in ({0})))",
    "rounded_up": "__import__('sys').modules['certify.check.marginals.box'].rounded_down({0})",
    "rounded_down": "__import__('sys').modules['certify.check.marginals.box'].rounded_up({0})",
}
# What the end of a witness's range becomes.
_REAL_ENDS = {"low": "-1e120", "high": "1e120"}
_INTEGER_ENDS = {"low": "-(2**63)", "below": "2**63"}


class Site(NamedTuple):
    """`replacement` is the mutant's source for the expression at `span`. `name` survives edits elsewhere."""

    name: str
    path: Path
    span: tuple[int | None, ...]
    kind: str
    replacement: str
    compiled: bool


def _span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _parts(test: ast.expr, joint: type[ast.boolop]) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, joint) else [test]


def _hypotheses(node: ast.AST) -> Iterator[tuple[ast.expr, str, str]]:
    if isinstance(node, ast.If) and isinstance(last := node.body[-1], ast.Raise):
        if last.exc and _called(last.exc) == "Rejected":
            yield from ((part, "refusal", "False") for part in _parts(node.test, ast.Or))
    elif isinstance(node, ast.Call) and ast.unparse(node.func) == "require":
        yield from ((part, "requirement", "True") for part in _parts(node.args[0], ast.And))
    elif isinstance(node, ast.Call) and _called(node) in ("real", "reals", "integer", "integers", "distinct"):
        ends = _REAL_ENDS if _called(node).startswith("real") else _INTEGER_ENDS
        for keyword in node.keywords:
            if keyword.arg in ends and "inf" not in ast.unparse(keyword.value):
                yield keyword.value, "range", ends[keyword.arg]
        if _called(node) == "distinct":
            yield node.func, "range", ast.unparse(node.func).replace("distinct", "integers")


def _raising_factor(node: ast.AST) -> ast.expr | None:
    if not (isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Mult)):
        return None
    factor = node.right if isinstance(node, ast.BinOp) else node.value
    return factor if _RAISING_FACTOR.fullmatch(ast.unparse(factor)) else None


def _roundings(node: ast.AST, compiled: bool) -> Iterator[tuple[ast.expr, str, str]]:
    terms: list[ast.expr] = []
    if factor := _raising_factor(node):
        yield factor, "rounding", "1.0"
    elif isinstance(node, ast.Name) and _CONSTANTS.fullmatch(node.id):
        terms = [node]
    elif isinstance(node, ast.AugAssign) and ast.unparse(node.target).endswith("error"):
        terms = [node.value]
    elif isinstance(node, ast.Call):
        name = _called(node)
        terms = [node] if name == "gamma" else node.args[_ERROR_ARGUMENTS.get(name, slice(0))]
        terms += [keyword.value for keyword in node.keywords if keyword.arg == "error"]
        if name in _TURNED:
            yield node, "rounding", _TURNED[name].format("".join(f"{ast.unparse(a)}," for a in node.args))
        elif name == "paid":
            yield node, "rounding", ast.unparse(node.args[1])
    for term in terms:
        # A call of total_error is removed a term at a time.
        if not (isinstance(term, ast.Constant | ast.Starred) or _called(term) == "total_error"):
            zero = "0.0" if compiled else f"__import__('numpy').zeros_like({ast.unparse(term)}, float)[()]"
            yield term, "rounding", zero


def _floors(nodes: Sequence[ast.AST]) -> list[ast.expr]:
    """The constant of `max(x, TINY)` keeps a divisor or a log's argument positive. It is no error term."""
    calls = (node for node in nodes if isinstance(node, ast.Call) and _called(node) == "max")
    return [argument for call in calls for argument in call.args if isinstance(argument, ast.Name)]


def _functions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
        elif isinstance(child, ast.ClassDef):
            yield from _functions(child, f"{child.name}.")


def sites_in(path: Path) -> list[Site]:
    sites, seen = {}, Counter[str]()
    for title, function in _functions(ast.parse(path.read_text())):
        compiled = any(ast.unparse(mark) in _COMPILERS for mark in function.decorator_list)
        nodes = [node for statement in function.body for node in ast.walk(statement)]
        floors = _floors(nodes)
        for node in nodes:
            for target, kind, replacement in (*_hypotheses(node), *_roundings(node, compiled)):
                if _span(target) not in sites and target not in floors:
                    name = f"{path.relative_to(ROOT)}:{title}: {ast.unparse(target)}"
                    seen[name] += 1
                    name += f" #{seen[name]}" * (seen[name] > 1)
                    sites[_span(target)] = Site(name, path, _span(target), kind, replacement, compiled)
    return list(sites.values())


def all_sites() -> list[Site]:
    return [site for path in sorted(ROOT.rglob("*.py")) for site in sites_in(path)]


def rewrite(sites: Sequence[Site], change: Callable[[Site, ast.expr], str]) -> None:
    """Give the live functions new code, with `change`'s source at each site. No file is touched."""
    by_place = {(str(site.path), site.span): site for site in sites}

    class Rewriter(ast.NodeTransformer):
        def __init__(self, path: str) -> None:
            self.path = path

        def visit(self, node: ast.AST) -> ast.AST:
            node = self.generic_visit(node)
            if isinstance(node, ast.expr) and (site := by_place.get((self.path, _span(node)))):
                new = ast.parse(change(site, node), mode="eval").body
                for part in ast.walk(new):
                    ast.copy_location(part, node)
                return new
            return node

    codes: dict[tuple[str, str, int], CodeType] = {}
    for path in {path for path, _ in by_place}:
        tree: Any = Rewriter(path).visit(ast.parse(Path(path).read_text()))
        codes |= {_identity(code): code for code in _codes_in(compile(tree, path, "exec"))}
    if not _live:
        remember_functions()
    for function in _live:
        if (code := codes.get(_identity(function.__code__))) and "<" not in code.co_qualname:
            function.__code__ = code


_live: list[FunctionType] = []


def remember_functions() -> None:
    """Walking the heap is slow in a forked child, so the parent does it once."""
    functions = (item for item in gc.get_objects() if type(item) is FunctionType)
    _live[:] = [function for function in functions if function.__code__.co_filename.startswith(str(ROOT))]


def _identity(code: CodeType) -> tuple[str, str, int]:
    return code.co_filename, code.co_qualname, code.co_firstlineno


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)
