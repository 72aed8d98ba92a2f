"""Finds the layers whose weight a model's code reads or changes itself, so that they stay float.

int8 weights would be dequantised for each such read, and would refuse the write. Whatever this
misses is therefore slow or an error, and never silently wrong.
"""

import ast
import fnmatch
import functools
import inspect
import textwrap
from types import FunctionType

from torch import nn

from ogive.torch._code import methods_called, names_in

_SAME_MATRIX = {"T", "mT", "t", "transpose", "detach", "to", "type_as"}
_DESCRIBING = {
    *("dtype", "device", "shape", "size", "ndim", "dim", "numel", "is_cuda", "requires_grad"),
    *("new_empty", "new_zeros", "new_ones", "new_full"),
}
_HARMLESS_CALLS = {
    "linear",
    "addmm",
    "matmul",
    "embedding",
    "isinstance",
    "hasattr",
    "len",
    "to",
    "type_as",
}


def _name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _use(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> str | None:
    """What the code around an expression for a weight does to it: "reads", "changes" or nothing."""
    parent = parents[node]
    if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        return "changes"
    if isinstance(parent, ast.Attribute) and parent.attr in _SAME_MATRIX:
        return _use(parent, parents)
    if isinstance(parent, ast.Call) and parent.func is node:
        return _use(parent, parents)
    if isinstance(parent, ast.Subscript) or _name(parent) == "data":
        return _use(parent, parents) or "reads"
    call = parents[parent] if isinstance(parent, ast.keyword) else parent
    name = _name(call.func if isinstance(call, ast.Call) else parent)
    if name.endswith("_"):
        return "changes"
    if any(keyword.arg in ("alpha", "beta") for keyword in getattr(call, "keywords", ())):
        return "reads"
    is_product = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.MatMult)
    asks_if_none = isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.Is | ast.IsNot)
    harmless = (is_product and parent.right is node) or asks_if_none  # type: ignore[attr-defined]
    return None if harmless or name in _DESCRIBING | _HARMLESS_CALLS else "reads"


def _pattern(node: ast.AST) -> str:
    """For the names in the module that an expression may stand for, with a dot after each step."""
    if isinstance(node, ast.Attribute):
        return f"{_pattern(node.value)}{node.attr}."
    if isinstance(node, ast.Subscript):
        return f"{_pattern(node.value)}*."
    return "" if _name(node) == "self" else "*"


@functools.lru_cache(maxsize=1024)
def _uses(method: FunctionType) -> list[tuple[str, str]]:
    names = names_in(method.__code__)
    # PyTorch's transformer layers first ask whether a weight is an ordinary tensor.
    if "weight" not in names or method.__module__ in (
        nn.Linear.__module__,
        nn.Transformer.__module__,
    ):
        return []
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(method)))
    except (OSError, SyntaxError):  # typed at a prompt, perhaps
        return [(pattern, "may read") for pattern in ("", *(f"{name}." for name in names))]
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    weights = [n for n in parents if isinstance(n, ast.Attribute) and n.attr == "weight"]
    found = [(_pattern(node.value), _use(node, parents)) for node in weights]
    # A read through a variable is more often of an embedding than of every layer.
    return [(pattern, use) for pattern, use in found if use and (pattern, use) != ("*", "reads")]


def multiplies(layer: nn.Module) -> bool:
    """Whether its code names its weight. Unless it is `used_directly`, that is for a product."""
    return any("weight" in names_in(method.__code__) for method in methods_called(layer))


def _with_helpers(methods: list[FunctionType]) -> list[FunctionType]:
    """And the functions that they call from their own file."""
    named = (
        (method, method.__globals__.get(name))
        for method in methods
        for name in names_in(method.__code__)
    )
    helpers = [
        f for m, f in named if isinstance(f, FunctionType) and f.__globals__ is m.__globals__
    ]
    return [*methods, *helpers]


def used_directly(model: nn.Module) -> dict[nn.Module, str]:
    """The modules whose weight is used for more than a product, each with the method that does."""
    found = {}
    for owner in model.modules():
        for method in _with_helpers(methods_called(owner)):
            for pattern, use in _uses(method):
                for path, module in owner.named_modules():
                    if fnmatch.fnmatchcase(f"{path}." if path else "", pattern):
                        found[module] = f"{method.__qualname__} {use} its weight"
    return found
