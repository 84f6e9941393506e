import pytest

import gemma_keras
from gemma_keras.config import DataConfig
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.text.languages import Direction


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into the working folder, which is an empty one, and gives its name."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write_file


@pytest.fixture
def read():
    """The source and target of each pair."""
    return lambda data, **flags: [(pair.source, pair.target) for pair in gemma_keras.read_pairs(data, **flags)]


@pytest.fixture
def read_as_version_2():
    """The English to French sources and targets that a resumed run of format version 2 gets."""

    class Version2(DataConfig):
        format_version = 2

    def read(data, **flags):
        return [(pair.source, pair.target) for pair in read_pairs(Version2(data=data, **flags), Direction())]

    return read
