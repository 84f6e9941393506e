"""`serve`: the path of `translate`, behind LibreTranslate's API."""

import functools
import logging
import signal
import sys

import uvicorn

from gemma_keras.config import DecodeConfig, DeviceConfig, ModelConfig, PromptConfig, ServeConfig, WandbConfig
from gemma_keras.formats import loading
from gemma_keras.inference.translation import Pipeline
from gemma_keras.services import artifacts
from gemma_keras.serving import access, shutdown
from gemma_keras.serving.app import create_app
from gemma_keras.serving.corrections import Corrections
from gemma_keras.serving.worker import Worker

logger = logging.getLogger(__name__)


def serve(
    model: ModelConfig,
    prompt: PromptConfig,
    decoding: DecodeConfig,
    config: ServeConfig,
    devices: DeviceConfig,
    wandb: WandbConfig,
) -> None:
    # The address is taken first, so that a wrong one fails at once. Nothing listens on it until the model is warm.
    with access.bind(config) as socket:
        guard = access.Guard.of(config, socket)
        corrections = Corrections(config.suggestions) if config.suggestions else None
        with artifacts.start_if_needed(wandb, "serve", model, decoding) as tracker:
            loaded = loading.load(artifacts.fetch(model, tracker), prompt, devices, gains_memory=bool(corrections))
        if corrections:
            loaded = corrections.attached_to(loaded)
        logger.info("Compiling the searches.")
        with Worker(functools.partial(Pipeline, loaded, decoding, bounded=True), config.max_queue) as worker:
            app = create_app(loaded, worker, guard, config, corrections)
            # Its access log would hold the texts and the keys that callers put in a query.
            server = shutdown.Server(uvicorn.Config(app, access_log=False, log_level="error", lifespan="off"))
            # A thread that parses a large file would else keep the model's thread waiting, many times in each step.
            sys.setswitchinterval(0.0005)
            socket.listen()
            # uvicorn finishes what is in flight, and then raises the signal again, which is no failure.
            signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
            logger.info("Serving %s at %s", ", ".join(map(str, loaded.directions)), access.url(socket))
            server.run([socket])
