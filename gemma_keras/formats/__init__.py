"""Stored models: each format's reading and writing side by side, and the one loader."""

from gemma_keras import runtime

runtime.start()
