"""Checks the rules of plain code that ruff has no rule for.

    python tests/plain_code.py [files or folders]

With no paths it reads all of the repository's Python.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "gemma_keras"
EVERYTHING = [PACKAGE, ROOT / "tests", ROOT / "benchmarks", *ROOT.glob("*.py")]
# What this project calls its named tuples. `first_pair` counts as `pair`.
TUPLE_NAMES = {"pair", "match", "direction", "term", "entry", "segment"}
# Calls that give a bool, whatever they are called on.
PREDICATES = {"all", "any", "bool", "callable", "endswith", "exists", "hasattr", "isinstance", "startswith"}


class Finding(NamedTuple):
    line: int
    message: str


def last_name(node: ast.AST) -> str:
    """`c` of `c` and of `a.b.c`, and an empty string for any other expression."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def is_condition(node: ast.AST | None) -> bool:
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    if isinstance(node, ast.Call):
        return last_name(node.func) in PREDICATES
    if isinstance(node, ast.Constant):
        return isinstance(node.value, bool)
    if isinstance(node, ast.BoolOp):
        # `count or 1` chooses a number.
        return isinstance(node.op, ast.And) or not isinstance(node.values[-1], ast.Constant)
    return isinstance(node, ast.Compare)


def is_bool(annotation: ast.AST | None) -> bool:
    return annotation is not None and ast.unparse(annotation) in ("bool", "bool | None")


def declared_flags(tree: ast.AST) -> set[str]:
    """The fields, parameters, properties and functions that are annotated as bool."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and is_bool(node.annotation):
            names.add(last_name(node.target))
        elif isinstance(node, ast.arg) and is_bool(node.annotation):
            names.add(node.arg)
        elif isinstance(node, ast.FunctionDef) and is_bool(node.returns):
            names.add(node.name)
    return names


def assigned_flags(tree: ast.AST) -> set[str]:
    """The variables that are assigned a condition."""
    assignments = [node for node in ast.walk(tree) if isinstance(node, ast.Assign)]
    conditions = [node for node in assignments if is_condition(node.value) and not isinstance(node.value, ast.BoolOp)]
    return {last_name(target) for node in conditions for target in node.targets}


def is_sequence(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str | bytes)
    return isinstance(node, ast.List | ast.Tuple | ast.JoinedStr | ast.ListComp)


def products(tree: ast.AST, flags: set[str]) -> Iterator[Finding]:
    """Products with a condition, and repetitions of a string or a list by one of `flags`."""
    flags = (flags | declared_flags(tree) | assigned_flags(tree)) - {""}
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            sides = [node.left, node.right]
        elif isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Mult):
            sides = [node.target, node.value]
        else:
            continue
        names = {last_name(side.func if isinstance(side, ast.Call) else side) for side in sides}
        repeats_by_flag = any(map(is_sequence, sides)) and names & flags
        if repeats_by_flag or any(map(is_condition, sides)):
            yield Finding(node.lineno, "multiplies by a condition: use `if`, or `where` for an array")


def plain_walruses(test: ast.AST) -> Iterator[ast.NamedExpr]:
    """The uses of `:=` that a test is made of, through `and`, `or`, `not` and comparisons."""
    if isinstance(test, ast.NamedExpr):
        yield test
    elif isinstance(test, ast.BoolOp | ast.UnaryOp | ast.Compare):
        for child in ast.iter_child_nodes(test):
            yield from plain_walruses(child)


def walruses(tree: ast.AST) -> Iterator[Finding]:
    tests = [node.test for node in ast.walk(tree) if isinstance(node, ast.If | ast.While)]
    allowed = {walrus for test in tests for walrus in plain_walruses(test)}
    for node in ast.walk(tree):
        if isinstance(node, ast.NamedExpr) and node not in allowed:
            yield Finding(node.lineno, "`:=` outside the test of a plain `if` or `while`")


def is_number(node: ast.AST | None) -> bool:
    if isinstance(node, ast.UnaryOp):
        node = node.operand
    return isinstance(node, ast.Constant) and isinstance(node.value, int)


def positions(tree: ast.AST) -> Iterator[Finding]:
    for node in ast.walk(tree):
        if not isinstance(node, ast.Subscript):
            continue
        name = last_name(node.value).rpartition("_")[-1]
        if isinstance(node.slice, ast.Slice):
            by_position = is_number(node.slice.lower) or is_number(node.slice.upper)
        else:
            # `match[1]` is how a regular expression's match gives a group.
            by_position = is_number(node.slice) and name != "match"
        if by_position and name in TUPLE_NAMES:
            yield Finding(node.lineno, f"`{ast.unparse(node)}` goes by position: name the fields")


def findings(tree: ast.AST, flags: Iterable[str] = ()) -> list[Finding]:
    """What breaks a rule in one module. `flags` are the names that other modules declare as bool."""
    return sorted({*products(tree, set(flags)), *walruses(tree), *positions(tree)})


def repeated_classes(trees: dict[Path, ast.AST]) -> Iterator[tuple[Path, Finding]]:
    """Each class that shares its name with another, a leading `_` aside."""
    places = defaultdict(list)
    for path, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append((path, node.lineno))
    for name, found in places.items():
        if len(found) > 1:
            files = ", ".join(f"{path.parent.name}/{path.name}" for path, _ in found)
            for path, line in found:
                yield path, Finding(line, f"the class name {name} stands more than once: {files}")


def python_files(paths: list[str]) -> list[Path]:
    files = []
    for name in paths or EVERYTHING:
        path = Path(name).resolve()
        files += sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return files


def main(paths: list[str]) -> int:
    package = {path: ast.parse(path.read_bytes()) for path in sorted(PACKAGE.rglob("*.py"))}
    flags = {name for tree in package.values() for name in declared_flags(tree)}
    files = python_files(paths)
    found = [(path, finding) for path, finding in repeated_classes(package) if path in files]
    for path in files:
        found += [(path, finding) for finding in findings(ast.parse(path.read_bytes()), flags)]
    for path, finding in sorted(found):
        shown = path.relative_to(ROOT) if path.is_relative_to(ROOT) else path
        print(f"{shown}:{finding.line}: {finding.message}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
