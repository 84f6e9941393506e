"""Generating text: the engine, its searches and constraints, and the way from source texts to translations."""

from gemma_keras import runtime

runtime.start()
