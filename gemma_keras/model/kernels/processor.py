"""This machine's processor, as Linux describes it. Elsewhere, nothing is known of it."""

import functools
import re
from pathlib import Path

_CPU_INFO = Path("/proc/cpuinfo")


@functools.cache
def description() -> str:
    """Its name and its instructions."""
    if not _CPU_INFO.exists():
        return ""
    return " ".join(sorted(set(re.findall(r"(?m)^(?:model name|flags|Features)\s*:(.*)", _CPU_INFO.read_text()))))


def has_any(*instructions: str) -> bool:
    return not set(instructions).isdisjoint(description().split())
