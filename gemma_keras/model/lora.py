"""LoRA adapters as PEFT has them: `x @ A @ B * alpha / rank`, with `A: [in, rank]` and `B: [rank, out]`."""

import dataclasses
import zlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from gemma_keras.model import matrices


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lora:
    """The adapters' settings. `Lora()` stands for no adapters, and is falsy."""

    rank: int = 0
    alpha: float = 0.0
    targets: tuple[str, ...] = ()

    @classmethod
    def from_record(cls, fields: dict[str, Any] | None) -> Self:
        return cls(rank=fields["rank"], alpha=fields["alpha"], targets=tuple(fields["targets"])) if fields else cls()

    def as_record(self) -> dict[str, Any] | None:
        return dataclasses.asdict(self) if self else None

    def __bool__(self) -> bool:
        return self.rank > 0

    @property
    def scale(self) -> float:
        return self.alpha / self.rank if self else 1.0

    def adapts(self, name: str) -> bool:
        return name.rpartition(".")[2] in self.targets

    def shapes(self, base: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, int]]:
        """The adapters' names and shapes, for the base weights' names and shapes."""
        shapes: dict[str, tuple[int, int]] = {}
        for name, shape in base.items():
            if self.adapts(name):
                inputs, outputs = matrices.matrix_shape(name, shape)
                shapes |= {f"{name}.lora_a": (inputs, self.rank), f"{name}.lora_b": (self.rank, outputs)}
        return shapes

    def merge(self, name: str, kernel: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The kernel with its adapter added, in float32."""
        return kernel.astype(np.float32) + matrices.to_kernel(name, self.scale * (a @ b), kernel.shape)


def initial_value(name: str, shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Uniform A and zero B, drawn on the host so that the mesh and the other targets make no difference."""
    if name.endswith(".lora_b"):
        return np.zeros(shape, np.float32)
    bound = shape[0] ** -0.5
    return np.random.default_rng([seed, zlib.crc32(name.encode())]).uniform(-bound, bound, shape).astype(np.float32)
