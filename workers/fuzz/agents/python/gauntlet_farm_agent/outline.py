"""What a source file holds: its statements, as coverage.py counts them, its functions and its constants."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

from .places import SourceFile

_EXCLUDED = re.compile(
    r"#\s*(pragma|PRAGMA)[:\s]?\s*(no|NO)\s*(cover|COVER)|if (typing\.)?TYPE_CHECKING:"
    r"|^\s*(((async )?def .*?)?\)(\s*->.*?)?:\s*)?\.\.\.\s*(#|$)"
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_PROSE_CALLS = re.compile(r"print|debug|info|warn(ing)?|error|exception|critical|Field|Tool|TextContent")
_LONGEST_CONSTANT = 80
_MAX_CONSTANTS = 40
_NOT_CODE = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


@cache
def parsed(path: str) -> tuple[str, ast.Module, CodeType]:
    """A file that cannot be read or compiled cannot have been imported, and counts as empty."""
    try:
        with tokenize.open(path) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They would go to the server's standard error.
            source = file.read()
            tree = ast.parse(source, path)
            return source, tree, compile(tree, path, "exec", dont_inherit=True)
    except (OSError, SyntaxError, ValueError):
        return "", ast.parse(""), compile("", path, "exec")


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def outline(place: SourceFile) -> dict[str, Any]:
    source, tree, module = parsed(place.path)
    continued = _continued_lines(source)
    with_code = {line for code in codes_in(module) for _, _, line in code.co_lines() if line}
    lines = {continued.get(line, line) for line in with_code} - set(_not_counted(tree, source, continued))
    constants: dict[int, list[Any]] = {}
    names: dict[int, list[str]] = {}
    for node in _telling(tree):
        line = continued.get(node.lineno, node.lineno)
        if isinstance(node, ast.Constant):
            constants.setdefault(line, []).append(node.value)
        else:
            names.setdefault(line, []).append(node.id if isinstance(node, ast.Name) else node.attr)
    return {
        "name": place.name,
        "path": place.path,
        "lines": sorted(lines) if tree.body else [],
        "continued": continued,
        "functions": [
            {"name": node.name, "line": node.lineno, "first": node.body[0].lineno, "last": node.end_lineno}
            for node in ast.walk(tree)
            if isinstance(node, _FUNCTIONS)
        ],
        "constants": {line: found[:_MAX_CONSTANTS] for line, found in constants.items()},
        "names": names,
        "definitions": dict(_definitions(tree)),
    }


def _continued_lines(source: str) -> dict[int, int]:
    """For each later line of a statement, its first."""
    continued, first = {}, 0
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.NEWLINE:
            continued.update({line: first for line in range(first + 1, token.end[0] + 1) if first})
            first = 0
        elif token.type not in _NOT_CODE:
            first = first or token.start[0]
    return continued


def _not_counted(tree: ast.Module, source: str, continued: dict[int, int]) -> Iterator[int]:
    marked = {continued.get(n, n) for n, line in enumerate(source.split("\n"), 1) if _EXCLUDED.search(line)}
    yield from marked
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, *_FUNCTIONS)) and ast.get_docstring(node) is not None:
            yield node.body[0].lineno
        if isinstance(node, (ast.stmt, ast.ExceptHandler)) and isinstance(getattr(node, "body", 0), list):
            heads = [each.lineno for each in (*getattr(node, "decorator_list", ()), node)]
            if not marked.isdisjoint(heads):
                yield from range(heads[0], getattr(node, "body")[-1].end_lineno + 1)  # noqa: B009


def _telling(node: ast.AST) -> Iterator[ast.Constant | ast.Name | ast.Attribute]:
    """The constants and names that input may be compared with, in the order of the source."""
    if isinstance(node, (ast.JoinedStr, ast.Raise, ast.arguments)) or _is_prose(node):
        return
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and _is_number(node.operand):
        yield ast.copy_location(ast.Constant(-ast.literal_eval(node.operand)), node)
        return
    for child in node.body if isinstance(node, _FUNCTIONS) else ast.iter_child_nodes(node):
        yield from _telling(child)
    if isinstance(node, ast.Constant):
        if _is_number(node) or (isinstance(node.value, str) and _is_short_text(node.value)):
            yield node
    elif isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load):
        yield node


def _is_prose(node: ast.AST) -> bool:
    if isinstance(node, (ast.Expr, ast.Return)):
        return isinstance(node.value, ast.Constant) or _is_flat_record(node.value)
    called = node.func if isinstance(node, ast.Call) else None
    return bool(_PROSE_CALLS.fullmatch(getattr(called, "attr", None) or getattr(called, "id", "")))


def _is_flat_record(node: ast.AST | None) -> bool:
    """Its keys are the reply's, and say nothing of the input."""
    plain = (ast.Constant, ast.JoinedStr, ast.Name, ast.Attribute)
    return isinstance(node, ast.Dict) and all(isinstance(value, plain) for value in node.values)


def _is_number(node: ast.AST) -> bool:
    value = node.value if isinstance(node, ast.Constant) else None
    return isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < 2**63


def _is_short_text(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_CONSTANT and not re.search("[\ud800-\udfff]", text)


def _definitions(tree: ast.Module) -> Iterator[tuple[str, list[Any]]]:
    """The constants behind each name of the module, its classes and their instances."""
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    makers = [n for each in classes for n in each.body if isinstance(n, _FUNCTIONS) and n.name == "__init__"]
    for node in (node for scope in (tree, *classes, *makers) for node in getattr(scope, "body")):  # noqa: B009
        name = node.name if isinstance(node, ast.ClassDef) and "Enum" in ast.dump(node)[:300] else None
        if isinstance(node, (ast.Assign, ast.AnnAssign)):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            name = getattr(target, "id", None) or getattr(target, "attr", None)
        if name and (found := [each.value for each in _telling(node) if isinstance(each, ast.Constant)]):
            yield name, found[:_MAX_CONSTANTS]
