"""Runs the real tools that open translated files. `make test-peers` installs them."""

import json
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-peers" / "bin" / "python"


def node(script, given):
    """What an ES module hands to `answer(...)`. It reads `given`, and may import whatever package.json lists."""
    if not (HERE / "node_modules").exists():
        pytest.fail(f"There is no node_modules in {HERE}. Run `npm ci` there.")
    start = (
        "const given = await (await import('node:stream/consumers')).json(process.stdin);\n"
        "const answer = (value) => console.log('\\n' + JSON.stringify(value));\n"
    )
    command = ["node", "--input-type=module", "--eval", start + script]
    done = subprocess.run(command, input=json.dumps(given), cwd=HERE, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    # A library may have printed lines of its own before the answer.
    return json.loads(done.stdout.rstrip("\n").rpartition("\n")[2])


def python(*arguments, cwd):
    """The finished process of the peers' own Python, with all that it printed in `stdout`."""
    if not PYTHON.exists():
        pytest.fail(f"There is no {PYTHON}. Make that venv from requirements-peers.txt.")
    return subprocess.run(
        [PYTHON, *arguments], cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    )
