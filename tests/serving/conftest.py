import contextlib
import dataclasses

import pytest
import requests
from starlette.testclient import TestClient

from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig, ServeConfig
from gemma_keras.formats import loading
from gemma_keras.inference.translation import Pipeline
from gemma_keras.serving.access import Guard
from gemma_keras.serving.app import create_app
from gemma_keras.serving.corrections import Corrections
from gemma_keras.serving.worker import Worker
from gemma_keras.text.languages import Direction
from tests.commands_run import finish, start, write_tsv
from tests.inference.scripted import answer_with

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


class ScriptedClient(TestClient):
    """Calls an app in this process. `prompts` are those that its model was given."""

    def call(self, route, status=200, **fields):
        response = self.post(route, json={"source": "en", "target": "fr"} | fields)
        assert response.status_code == status, response.text
        return response.json()

    def translate(self, q, **fields):
        return self.call("translate", q=q, **fields)["translatedText"]

    def suggest(self, q, s, status=200, **fields):
        return self.call("suggest", status, q=q, s=s, **fields)


@pytest.fixture(scope="session")
def two_way_model(preset):
    loaded = loading.load(
        ModelConfig(model=str(preset("gemma1"))), PromptConfig(directions="en:fr,fr:en"), gains_memory=True
    )
    resources = loaded.resources.extended(Direction(), memory={"Hello": "Salut"}, glossary={"cat": "matou"})
    return dataclasses.replace(loaded, resources=resources)


@pytest.fixture
def scripted_server(two_way_model, monkeypatch):
    """A server that compiles nothing. Its model writes the last line of its prompt in capitals."""

    @contextlib.contextmanager
    def run(**settings):
        prompts, config = [], ServeConfig(**settings)
        answer_with(monkeypatch, lambda prompt: prompts.append(prompt) or prompt.splitlines()[-1].upper())
        monkeypatch.setattr(Pipeline, "warm_up", lambda _: None)
        corrections = Corrections(config.suggestions) if config.suggestions else None
        model = corrections.attached_to(two_way_model) if corrections else two_way_model
        with Worker(
            lambda: Pipeline(model, DecodeConfig(decode_batch_size=8), bounded=True), config.max_queue
        ) as worker:
            app = create_app(model, worker, Guard(config.api_key or "", local=True), config, corrections)
            with ScriptedClient(app, "http://localhost") as client:
                client.prompts = prompts
                yield client

    return run
