"""Scaling down what a run has learnt, where its best weights validate worse than the model that it started from."""

import logging
import math
from collections.abc import Callable, Mapping

import numpy as np

from gemma_keras import runs
from gemma_keras.model import sharding
from gemma_keras.model.network import Network
from gemma_keras.training import hosts
from gemma_keras.training.validation import Validation

logger = logging.getLogger(__name__)
# A tie goes to the earlier one, which keeps more of the training.
_SCALES = (1.0, 0.5, 0.25, 0.0)


def keep_best_scale(validation: Validation, network: Network) -> None:
    """Replaces the run's weights with the best of `_SCALES`, unless they score as well as its starting point did."""
    folder = validation.run.folder
    facts, start = hosts.from_leader(folder.weights_facts), validation.state.get("start")
    if not start or start["score"] is None or "scale" in facts:
        return
    # After a change of --sample_pairs, the two stored scores are of different things.
    if start["samples"] == validation.job.validation_samples and facts.get("score", -math.inf) >= start["score"]:
        return
    logger.info("Comparing the trained weights, at several scales, with the starting point.")
    read = folder.weight_reader()

    def trained(name: str) -> np.ndarray:
        return hosts.from_leader(lambda: read(name))

    tried = {}
    for scale in _SCALES:
        network.assign(_scaled(network, trained, scale))
        tried[scale] = validation.measure(network)
        logger.info("  at %g: %s", scale, tried[scale].summary())
    scores = {scale: measured.score for scale, measured in tried.items() if measured.score is not None}
    loses = scores.get(1.0, -math.inf) < scores.get(0.0, -math.inf)
    best = max(scores, key=scores.__getitem__) if loses else 1.0
    network.assign(_scaled(network, trained, best))
    weights = network.trained_on_host()
    if sharding.is_leader():
        folder.write_weights(runs.WEIGHTS, weights, step=facts["step"], scale=best, **tried[best].facts())


def note(facts: Mapping[str, float]) -> str | None:
    """What to tell the user of weights with these facts, if they were scaled down."""
    scale = facts.get("scale", 1)
    if scale == 1:
        return None
    kept = f"{scale:.0%} of the change to the weights" if scale else "the base model's weights, unchanged"
    return (
        f"Training made the model worse on the validation pairs, so the run keeps {kept}. "
        "Check the data with inspect, or train with a lower --learning_rate."
    )


def _scaled(network: Network, trained: Callable[[str], np.ndarray], scale: float) -> Callable[[str], np.ndarray]:
    """Reads the weights that lie this share of the way from the base model to the trained one."""

    def read(name: str) -> np.ndarray:
        if network.lora:
            return scale * trained(name) if name.endswith(".lora_b") else trained(name)
        return scale * trained(name) + (1 - scale) * network.stored.read(name).astype(np.float32)

    return read
