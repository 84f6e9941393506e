"""The check that `make lint` runs catches what breaks a rule of plain code, and nothing else."""

import ast
from pathlib import Path

import pytest

from tests import plain_code

CAUGHT = [
    "return_value = [y := f(x), y]",
    "ys = [y for x in xs if (y := f(x))]",
    "if any((y := f(x)) for x in xs): pass",
    "if g(y := f(x)): pass",
    "z = y if (y := f(x)) else 0",
    "assert (y := f(x))",
    "if x:\n    print(y := x)",
    "noun = 'file' + 's' * (n > 1)",
    "size = n * (a and b)",
    "names = [name] * (not quiet)",
    "names = [name] * bool(name)",
    "total *= x is None",
    "def f(loud: bool): return '!' * loud",
    "many = n > 1\nending = 's' * many",
    "shared = [MEMORY] * settings.upload_memory",
    "languages = pair[2:4]",
    "texts = self.first_pair[:2]",
    "texts = match[1:]",
    "source = direction[0]",
    "source, target = direction[-1:] + x",
]
PASSED = [
    "if y := f(x): pass",
    "if x and (y := f(x)) is not None: pass",
    "if x: pass\nelif not (y := f(x)): pass",
    "while line := read(): pass",
    "rule = '-' * width",
    "rows = [row] * (count or 1)",
    "area = width * height",
    "group = match[1]",
    "first = pairs[:2]",
    "text = pair.source[:10]",
    "text = entry['text']",
]


@pytest.mark.parametrize("code", CAUGHT)
def test_it_catches(code):
    assert len(plain_code.findings(ast.parse(code), flags={"upload_memory"})) == 1


@pytest.mark.parametrize("code", PASSED)
def test_it_passes(code):
    assert plain_code.findings(ast.parse(code), flags={"upload_memory"}) == []


def test_a_class_name_may_stand_once_even_with_an_underscore():
    modules = {"a.py": "class Row: pass\nclass Cell: pass", "b.py": "\nclass _Row: pass"}
    trees = {Path(name): ast.parse(code) for name, code in modules.items()}
    found = [(path.name, finding.line) for path, finding in plain_code.repeated_classes(trees)]
    assert found == [("a.py", 1), ("b.py", 2)]


def test_the_script_names_the_line_and_fails(tmp_path, capsys):
    (tmp_path / "bad.py").write_text("x = 1\nlanguages = pair[2:4]\n")
    assert plain_code.main([str(tmp_path)]) == 1
    assert "bad.py:2: `pair[2:4]`" in capsys.readouterr().out
