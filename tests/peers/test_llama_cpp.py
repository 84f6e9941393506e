"""Our GGUF files in llama.cpp's own server, on loopback."""

import contextlib
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest
import requests
import scipy.special

from tests.commands_run import ROOT
from tests.export import exports

SERVER = shutil.which(ROOT / ".venv-llama/bin/llama-server") or shutil.which("llama-server")
pytestmark = pytest.mark.skipif(not SERVER, reason="needs llama-server on PATH, or micromamba for `make test-peers`")


@contextlib.contextmanager
def serving(model):
    """Yields a function that posts to the server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --jinja --ctx-size 512 --parallel 1 --threads 1 --n-gpu-layers 0"
    session = requests.Session()
    session.trust_env = False

    def post(path, **body):
        reply = session.post(f"http://127.0.0.1:{port}/{path}", json=body, timeout=60)
        reply.raise_for_status()
        return reply.json()

    with session, subprocess.Popen([SERVER, "--model", model, *options.split()]) as process:
        try:
            for _ in range(600):
                assert process.poll() is None, "llama-server could not load the model."
                with contextlib.suppress(requests.RequestException):
                    post("tokenize", content="")
                    break
                time.sleep(0.1)
            yield post
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("name", "precision", "tolerance"),
    [
        # llama.cpp also rounds the activations, to 11 bits beside f16 weights and to 8 beside q8_0 ones.
        ("gemma1", "f16", 0.03),
        ("gemma2-27b", "f16", 0.03),
        ("gemma3-27b", "f16", 0.03),
        ("gemma3-27b", "q8_0", 0.3),
    ],
)
def test_llama_cpp_prompts_and_predicts_as_we_do(trained, tmp_path, name, precision, tolerance):
    model = trained(name).model
    prompts = model.network.encoder.prompt_lists(exports.SOURCES)
    ids = exports.token_ids()
    want = scipy.special.log_softmax(exports.logits(model)[:, -1], axis=-1)

    with serving(exports.export(trained(name).run, "gguf", tmp_path / "model.gguf", precision)) as post:
        for source, prompt in zip(exports.SOURCES, prompts, strict=True):
            text = post("apply-template", messages=[{"role": "user", "content": source}])["prompt"]
            assert post("tokenize", content=text, add_special=True)["tokens"] == prompt
        for row, log_probabilities in zip(ids.tolist(), want, strict=True):
            # The grammar keeps a random model from drawing half a character, which the server would hold back.
            reply = post("completion", prompt=row, n_predict=1, n_probs=100, grammar='root ::= "a"', cache_prompt=False)
            top = reply["completion_probabilities"][0]["top_logprobs"]
            assert len(top) == 100
            got = [each["logprob"] for each in top]
            np.testing.assert_allclose(got, log_probabilities[[each["id"] for each in top]], rtol=0, atol=tolerance)


def test_a_system_message_chooses_the_direction_in_llama_cpp(preset, tmp_path):
    exports.nudged_run(preset("gemma1"), tmp_path / "run", directions="en:fr,fr:en")

    with serving(exports.export(tmp_path / "run", "gguf", tmp_path / "model.gguf")) as post:

        def prompt(system):
            messages = [{"role": "system", "content": system}, {"role": "user", "content": "x"}]
            return post("apply-template", messages=messages)["prompt"]

        assert prompt("fr:en") == "Translate this into English:\nx\n"
        assert prompt("You are a helpful assistant.") == "Translate this into French:\nx\n"
        with pytest.raises(requests.HTTPError):
            prompt("en:de")
