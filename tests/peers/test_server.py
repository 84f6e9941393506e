"""A real `serve` process, with Weblate's own client, the docs' own curl commands, and callers who stall."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WEBLATE = ROOT / ".venv-weblate" / "bin" / "python"
KEY = "sésame"
# Each of our languages, Weblate's code for it, and its greeting.
GREETINGS = [
    ("fr", "fr", "Salut"),
    ("zh-TW", "zh_Hant", "哈囉"),
    ("zh", "zh_Hans", "你好"),
    ("no", "nb_NO", "Hei"),
    ("fil", "tl", "Kumusta"),
    ("pt-BR", "pt_BR", "Olá"),
    ("sr-Latn", "sr_Latn", "Zdravo"),
]


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture(scope="module")
def serving(preset, tmp_path_factory):
    from tests.commands_run import finish, start
    from tests.serving.conftest import Client

    @contextlib.contextmanager
    def run(*more):
        directions = ",".join(f"en:{tag}" for tag, _, _ in GREETINGS)
        flags = f"--model={preset('gemma1')}", f"--directions={directions}", "--decoding=beam", "--max_new_tokens=6"
        corrections = tmp_path_factory.mktemp("served") / "corrections.jsonl"
        process = start(
            "serve", *flags, "--beam_size=2", "--decode_batch_size=8", f"--suggestions={corrections}", "--port=0", *more
        )
        try:
            yield Client(process)
        finally:
            process.terminate()
        assert finish(process).err == ""

    return run


@pytest.mark.skipif(not WEBLATE.exists(), reason="It needs Weblate, which `make test-peers` installs with micromamba.")
def test_weblate_installs_the_server_and_finds_each_language(serving):
    def weblate(key, texts):
        given = json.dumps({"url": f"{server.url}/", "key": key, "texts": texts})
        command = [WEBLATE, "-I", Path(__file__).with_name("weblate_caller.py")]
        return json.loads(subprocess.check_output(command, input=given, text=True))

    with serving(f"--api_key={KEY}") as server:
        for tag, _, greeting in GREETINGS:
            server.call("suggest", json={"q": "Hi", "s": greeting, "source": "en", "target": tag, "api_key": KEY})
        wanted = {code: greeting for _, code, greeting in GREETINGS} | {"de": None, "sr": None}
        assert weblate(KEY, dict.fromkeys(wanted, "Hi")) == wanted
        assert "Invalid API key" in weblate("guess", {})["refused"]


@pytest.mark.skipif(not shutil.which("curl"), reason="It needs curl.")
def test_the_curl_commands_of_the_docs_work_and_keep_accents(serving):
    def curl(command):
        command = command.replace("http://127.0.0.1:5000", server.url)
        return json.loads(subprocess.run(command, shell=True, check=True, capture_output=True, env=os.environ).stdout)

    with serving() as server:
        commands = re.findall(r"^curl .*", (ROOT / "docs/serving.md").read_text("utf-8"), re.MULTILINE)
        first, *_, stored, corrected = answers = list(map(curl, commands))
        assert not [answer for answer in answers if "error" in answer]
        assert (list(first), stored) == (["translatedText"], {"success": True})
        assert corrected["translatedText"] == "Le café est fermé."
        assert corrected["details"]["segments"][0]["source"] == "The café is closed."
        for option in ("-d", "--data-urlencode", "-F", "-G -X POST --data-urlencode"):
            others = "-F" if option == "-F" else "-d"
            fields = f"{option} q='The café is closed.' {others} source=en {others} target=fr"
            assert curl(f"curl http://127.0.0.1:5000/translate {fields}") == {"translatedText": "Le café est fermé."}


def test_sigterm_does_not_wait_for_a_caller_who_stops_sending_or_reading(serving):
    def connect(length, body):
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", int(server.url.rpartition(":")[2])))
        head = (
            f"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}"
        )
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        return connection

    large = json.dumps({"q": ["Hi " * 500] * 3000, "source": "en", "target": "en", "details": 1})
    with serving() as server, connect(1000, '{"q": "Hel') as uploading, connect(len(large), large) as not_reading:
        assert not_reading.recv(12) == b"HTTP/1.1 200"
        server.process.terminate()
        assert server.process.wait(timeout=100) == 0
        assert uploading.recv(1) == b""


def test_a_search_with_many_rows_is_warm_for_an_output_that_runs_to_its_cap(preset):
    import gemma_keras
    from gemma_keras.config import DecodeConfig
    from gemma_keras.inference import shapes, step
    from gemma_keras.inference.requests import Request
    from gemma_keras.inference.translation import Pipeline

    model = gemma_keras.load(preset("gemma1"))._loaded()
    pipeline = Pipeline(model, DecodeConfig(decoding="mbr", mbr_samples=8, decode_batch_size=8), bounded=True)
    pipeline.warm_up()
    programs = [program.jitted(model.network.decoder.kernels) for program in (step.step, step.prefill)]
    before = [program._cache_size() for program in programs]
    longest = Request(prompt=[5] * 128, cap=3 * 128 + 32)
    pipeline.engine.submit([longest])
    assert pipeline.engine.share_of_cache(longest) <= 1 / 3
    pipeline.engine.step()
    assert pipeline.engine._states.span > shapes.TOKENS
    pipeline.translate(["the dog sleeps, " * 10])
    assert [program._cache_size() for program in programs] == before
