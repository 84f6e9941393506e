"""Translated files, which wait in memory for their callers to fetch them."""

import secrets
import time

_SECONDS_KEPT, _MOST_FILES, _MOST_BYTES = 1800, 1000, 100_000_000


class Downloads:
    """Each file has a name that nobody can guess. The oldest make room for new ones."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[float, str, bytes]] = {}

    def add(self, name: str, content: bytes) -> str:
        self._prune(len(content))
        token = secrets.token_urlsafe(24)
        self._files[token] = time.monotonic(), name, content
        return token

    def get(self, token: str) -> tuple[str, bytes] | None:
        self._prune(0)
        if token not in self._files:
            return None
        _, name, content = self._files[token]
        return name, content

    def _prune(self, coming: int) -> None:
        size = coming + sum(len(content) for _, _, content in self._files.values())
        for token, (added, _, content) in list(self._files.items()):
            full = coming and (size > _MOST_BYTES or len(self._files) >= _MOST_FILES)
            if not full and time.monotonic() - added < _SECONDS_KEPT:
                return
            del self._files[token]
            size -= len(content)
