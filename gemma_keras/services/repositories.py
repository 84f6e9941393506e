"""What an upload needs of a model's repository, on Hugging Face or on Kaggle."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Protocol


@dataclasses.dataclass(frozen=True)
class Contents:
    """A repository as it is now: who can see it, the hub's name for this version, and each file's size."""

    public: bool
    version: str
    sizes: dict[str, int]


class Repository(Protocol):
    """Making one checks its name and the credentials. Every failure is a `UserError`."""

    def contents(self) -> Contents | None:
        """None if there is no such repository."""

    def fetch(self, contents: Contents, name: str) -> Path:
        """A local copy of one of its files."""

    def create(self, *, public: bool) -> None: ...

    def upload(self, folder: Path, contents: Contents, stale: Collection[str]) -> None:
        """Makes one new version, with the files of `folder` and without those `stale`. Its other files stay."""
