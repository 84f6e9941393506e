import contextlib

import pytest
import requests

from tests.commands_run import finish, start, write_tsv

FLAGS = ("--directions=en:fr,fr:en,en:pt-BR", "--max_new_tokens=6", "--beam_size=2", "--decode_batch_size=8")


class Client(requests.Session):
    def __init__(self, process):
        super().__init__()
        self.process, self.trust_env, self.log = process, False, ""
        while "Serving" not in self.log:
            line = process.stderr.readline()
            assert line, self.log
            self.log += line
        self.url = self.log.split()[-1]

    def call(self, route, status=200, method="POST", **options):
        response = self.request(method, f"{self.url}/{route}", timeout=200, **options)
        assert response.status_code == status, response.text
        return response.json()

    def translate(self, q, status=200, **fields):
        return self.call("translate", status, json={"q": q, "source": "en", "target": "fr"} | fields)


@pytest.fixture(scope="session")
def flags(preset, tmp_path_factory):
    """Those that `serve` and `translate` share."""
    folder = tmp_path_factory.mktemp("resources")
    memory = write_tsv(folder / "memory.tsv", [("en", "fr"), ("A <b>cat</b>.", "Un <b>matou</b>."), ("Hello", "Salut")])
    glossary = write_tsv(folder / "terms.tsv", [("en", "fr"), ("cat", "matou")])
    return f"--model={preset('gemma1')}", f"--memory={memory}", f"--glossary={glossary}", "--decoding=beam", *FLAGS


@pytest.fixture(scope="session")
def serving(flags):
    @contextlib.contextmanager
    def run(*more, **options):
        process = start("serve", *flags, "--port=0", *more, **options)
        try:
            client = Client(process)
            yield client
        finally:
            process.terminate()
        client.log += finish(process).err

    return run


@pytest.fixture(scope="session")
def server(serving):
    with serving("--max_request_bytes=100000", "--max_queue=3000") as client:
        yield client
    assert "failed" not in client.log
