"""llama.cpp as people run it: its server, with a slot for each caller."""

import os
import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from benchmarks import prompts


def decoding(*, folder: str, server: str, model: str, batch_size: int) -> dict[str, Any]:
    """Greedy only, since it has no beam search. A slot keeps the start that its next prompt shares with its last."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    longest = max(len(job.prompts[0]) + max(job.caps) for job in prompts.jobs_in(folder))
    options = f"--host 127.0.0.1 --port {port} --parallel {batch_size} --ctx-size {batch_size * longest}"
    options += f" --threads {os.cpu_count()} --n-gpu-layers 0 --cache-ram 0 --slot-save-path {folder}"
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False)

    def complete(prompt: list[int], cap: int) -> list[int]:
        fields = {"prompt": prompt, "n_predict": cap, "samplers": ["top_k"], "top_k": 1, "return_tokens": True}
        return client.post("/completion", json=fields).raise_for_status().json()["tokens"]

    def is_ready() -> bool:
        try:
            return client.get("/health").is_success
        except httpx.ConnectError:
            return False

    def prepare(job: prompts.Job) -> Callable[[], prompts.Tokens]:
        def run() -> prompts.Tokens:
            for slot in range(batch_size):  # They still hold whole prompts of the last round.
                client.post(f"/slots/{slot}", params={"action": "erase"}).raise_for_status()
            with ThreadPoolExecutor(1 if job.alone else batch_size) as callers:
                return list(callers.map(complete, job.prompts, job.caps))

        complete(job.prompts[-1], 2)
        return run

    with client, subprocess.Popen([server, "--model", model, *options.split()]) as process:
        try:
            while not is_ready():
                if process.poll() is not None:
                    raise RuntimeError("llama-server could not load the model.")
                time.sleep(0.1)
            return prompts.time_jobs(folder, prepare, beams=False)
        finally:
            process.kill()
