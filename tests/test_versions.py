"""The lock files against the ranges in pyproject.toml."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
REQUIRED = list(map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
RANGES = {canonicalize_name(requirement.name): requirement.specifier for requirement in REQUIRED}


def pins(lock):
    return dict(re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / lock).read_text()))


@pytest.mark.parametrize("lock", ["requirements.txt", "requirements-newest.txt"])
def test_a_lock_pins_every_dependency_within_its_range(lock):
    pinned = pins(lock)
    assert [name for name, allowed in RANGES.items() if name not in pinned or pinned[name] not in allowed] == []


def test_the_first_and_the_last_jax_that_are_allowed_are_the_tested_ones():
    assert RANGES["jax"] == f">={pins('requirements.txt')['jax']},<={pins('requirements-newest.txt')['jax']}"
