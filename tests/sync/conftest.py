import pytest

from gemma_keras.storage import disk
from tests.sync.projects import Folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder. Nothing is flushed to the disk, which would be most of these tests' time."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(disk, "sync", lambda *_: None)
    return Folder(folder)
