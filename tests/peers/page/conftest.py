"""Chromium, and the real server app on loopback with a model whose answers a test dictates."""

import contextlib
import dataclasses
import shutil
import threading
import time

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig, ServeConfig
from gemma_keras.formats import loading
from gemma_keras.inference.engine import Engine
from gemma_keras.inference.generator import Translation
from gemma_keras.inference.translation import Pipeline
from gemma_keras.serving import access
from gemma_keras.serving.app import create_app
from gemma_keras.serving.corrections import Corrections
from gemma_keras.serving.worker import Worker
from gemma_keras.text.languages import Direction
from tests.inference.scripted import answer_with

# Under this name the browser reaches loopback too, but takes it for another machine on plain http.
OTHER_MACHINE = "translator.test"
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {OTHER_MACHINE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("It needs Chromium on PATH.")
    # Playwright itself switches off the browser's background networking and its updates.
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=FLAGS) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens the page in a fresh profile. A script error, a breach of the policy or a request elsewhere fails a test."""
    faults, contexts = [], []

    def note(message):
        # The browser also logs each refusal of the server, which is no fault of the page.
        if message.type in ("error", "warning") and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def open_page(url, *, as_another_machine=False, **options):
        url = url.replace("127.0.0.1", OTHER_MACHINE) if as_another_machine else url
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", note)
        page.on("request", lambda request: url in request.url or faults.append(request.url))
        page.goto(url)
        expect(page.get_by_label("Direction")).to_contain_text("→")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="package")
def model(preset):
    prompt = PromptConfig(directions="en:fr,en:ar")
    loaded = loading.load(ModelConfig(model=str(preset("gemma1"))), prompt, gains_memory=True)
    french = Direction("en", "fr")
    resources = loaded.resources.extended(french, memory={"Hello": "Salut"}, glossary={"cat": "matou"})
    return dataclasses.replace(loaded, resources=resources, long_source=20)


class StandIn:
    """The model. It writes its source in capitals, with É for E.

    Attributes:
        answers: other translations, by source. One that starts with "?" has a low confidence.
        release: a source with the word "slow" is not finished until this is set.
    """

    url: str
    worker: Worker

    def __init__(self):
        self.answers, self.release = {}, threading.Event()

    def answer(self, prompt):
        source = prompt.splitlines()[-1]
        text = self.answers.get(source, source.upper().replace("E", "É"))
        return Translation(text.removeprefix("?"), log_prob=-len(text) if text.startswith("?") else 0.0)

    def wait_until_idle(self):
        deadline = time.monotonic() + 30
        while self.worker.queued:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def serve(model, monkeypatch):
    """Starts a server with these settings, and gives its `StandIn`."""
    stand_in = StandIn()
    answer_with(monkeypatch, stand_in.answer)
    finish_all, vocabulary = Engine.step, model.network.encoder.vocabulary

    def step(engine):
        results = finish_all(engine)
        if stand_in.release.is_set():
            return results
        held = [result.request for result in results if "slow" in vocabulary.decode(result.request.prompt)]
        engine.submit(held)
        time.sleep(0.02 if held else 0)
        return [result for result in results if result.request not in held]

    monkeypatch.setattr(Engine, "step", step)
    monkeypatch.setattr(Pipeline, "warm_up", lambda _: None)

    def start(**settings):
        config = ServeConfig(port=0, **settings)
        corrections = Corrections(config.suggestions) if config.suggestions else None
        served = corrections.attached_to(model) if corrections else model
        socket = stack.enter_context(access.bind(config))
        decoding = DecodeConfig(decoding="greedy", decode_batch_size=8)
        stand_in.worker = stack.enter_context(
            Worker(lambda: Pipeline(served, decoding, bounded=True), config.max_queue)
        )
        app = create_app(served, stand_in.worker, access.Guard.of(config, socket), config, corrections)
        server = uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="error", lifespan="off"))
        socket.listen()
        thread = threading.Thread(target=server.run, args=([socket],))
        stand_in.url = access.url(socket)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        stack.callback(stand_in.release.set)
        return stand_in

    with contextlib.ExitStack() as stack:
        yield start
