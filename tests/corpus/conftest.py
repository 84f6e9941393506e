import pytest

import gemma_keras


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
    return lambda data, **flags: [pair[:2] for pair in gemma_keras.read_pairs(data, **flags)]
