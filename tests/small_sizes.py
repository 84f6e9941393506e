"""Sizes at which a run costs little, for the tests of what a run does rather than of how well it learns."""

from gemma_keras.formats import tiny
from gemma_keras.model.kernels.cpu import CpuKernels

_REAL_TINY = tiny._SETTINGS


def shrink(monkeypatch):
    # Compiling and saving cost by the number of weights, and a program that is not optimised runs slowly.
    size_tiny(monkeypatch, num_layers=1, hidden_dim=32, intermediate_dim=64, head_dim=16)
    # A small model always decodes at the full width.
    monkeypatch.setattr(CpuKernels, "decoding", CpuKernels.decoding._replace(rows=8))


def size_tiny(monkeypatch, **changes):
    """With no changes, `--model=tiny` is the one that users get."""
    monkeypatch.setattr(tiny, "_SETTINGS", _REAL_TINY | changes)
