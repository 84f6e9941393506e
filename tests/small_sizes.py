"""Sizes at which a run costs little, for the tests of what a run does rather than of how well it learns."""

import dataclasses

from gemma_keras.formats import tiny
from gemma_keras.inference.generator import Generator
from gemma_keras.model.kernels.cpu import CpuKernels

_REAL_TINY, _REAL_REQUEST = tiny._SETTINGS, Generator.request


def shrink(monkeypatch):
    # Compiling and saving cost by the number of weights, and a program that is not optimised runs slowly.
    size_tiny(monkeypatch, num_layers=1, hidden_dim=32, intermediate_dim=64, head_dim=16)
    # A small model always decodes at the full width.
    monkeypatch.setattr(CpuKernels, "decoding", CpuKernels.decoding._replace(rows=8))
    # A model that has learnt nothing never stops, so each validation and verdict would run to its cap.
    monkeypatch.setattr(Generator, "request", _short_request)


def translate_in_full(monkeypatch):
    monkeypatch.setattr(Generator, "request", _REAL_REQUEST)


def size_tiny(monkeypatch, **changes):
    """With no changes, `--model=tiny` is the one that users get."""
    monkeypatch.setattr(tiny, "_SETTINGS", _REAL_TINY | changes)


def _short_request(generator, *arguments, **options):
    request = _REAL_REQUEST(generator, *arguments, **options)
    return dataclasses.replace(request, cap=generator.config.max_new_tokens or 8)
