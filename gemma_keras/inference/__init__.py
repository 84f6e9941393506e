"""Generating text: the cache loop, the searches on it, and batching."""

from gemma_keras import runtime

runtime.start()
