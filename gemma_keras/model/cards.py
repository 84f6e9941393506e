"""NVIDIA cards as XLA's GPU compiler knows them. With JAX's CUDA plugin, it compiles for one that is not there."""

import contextlib
import dataclasses
import importlib.metadata
import os

import jax
from jax.experimental import topologies

from gemma_keras import cuda
from gemma_keras.errors import UserError
from gemma_keras.model.kernels import GpuKernels

SHARE_SETTING, _OLDER_SHARE_SETTING = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
_DEFAULT_SHARE = 0.75
# Tuning times each kernel on the card, so it needs one.
WITHOUT_A_CARD = {"xla_gpu_autotune_level": 0}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Card:
    """A card's data sheet. A core is a streaming multiprocessor, and `gib` is the memory that CUDA reports."""

    name: str
    gib: float
    capability: tuple[int, int]
    cores: int
    units_a_core: int
    threads_a_core: int
    shared_kib_a_core: int
    shared_kib_a_block: int
    l2_mib: int
    ghz: float
    gb_a_second: int

    def kernels(self, memory: float) -> GpuKernels:
        major, _ = self.capability
        return GpuKernels.for_capability(major, memory)

    def devices(self, count: int) -> list[jax.Device]:
        """Devices of this kind. They can be compiled for, with the options `WITHOUT_A_CARD`, but hold no arrays."""
        _require_plugin()
        described = topologies.get_topology_desc(platform="cuda", topology=f"1x1x{count}", target_config=self._target())
        return described.devices

    def _target(self) -> str:
        """XLA's `GpuTargetConfigProto`, as text."""
        major, minor = self.capability
        # XLA compiles for a card of capability 9 with the instructions that only that generation has.
        extension = "feature_extension: ACCELERATED_FEATURES" if major >= 9 else ""
        fields = {
            "cuda_compute_capability": f"{{ major: {major} minor: {minor} {extension} }}",
            "device_memory_size": int(self.gib * 2**30),
            "memory_bandwidth": self.gb_a_second * 10**9,
            "l2_cache_size": self.l2_mib * 2**20,
            "clock_rate_ghz": self.ghz,
            "core_count": self.cores,
            "fpus_per_core": self.units_a_core,
            "threads_per_core_limit": self.threads_a_core,
            "shared_memory_per_core": self.shared_kib_a_core * 2**10,
            "shared_memory_per_block_optin": self.shared_kib_a_block * 2**10,
            # The rest are the same on all these cards.
            "shared_memory_per_block": 48 * 2**10,
            "threads_per_warp": 32,
            "threads_per_block_limit": 2**10,
            "registers_per_core_limit": 2**16,
            "registers_per_block_limit": 2**16,
            "block_dim_limit_x": 2**31 - 1,
            "block_dim_limit_y": 2**16 - 1,
            "block_dim_limit_z": 2**16 - 1,
        }
        card = " ".join(f"{field}: {value}" for field, value in fields.items())
        return (
            f'platform_name: "CUDA" device_description_str: "{self.name}" '
            f"dnn_version_info {{ major: 9 minor: 10 }} gpu_device_info {{ {card} }}"
        )


CARDS = {
    "t4": Card(
        name="T4",
        gib=14.6,
        capability=(7, 5),
        cores=40,
        units_a_core=64,
        threads_a_core=1024,
        shared_kib_a_core=64,
        shared_kib_a_block=64,
        l2_mib=4,
        ghz=1.59,
        gb_a_second=320,
    ),
    "l4": Card(
        name="L4",
        gib=22.0,
        capability=(8, 9),
        cores=58,
        units_a_core=128,
        threads_a_core=1536,
        shared_kib_a_core=100,
        shared_kib_a_block=99,
        l2_mib=48,
        ghz=2.04,
        gb_a_second=300,
    ),
    "a100": Card(
        name="A100",
        gib=39.4,
        capability=(8, 0),
        cores=108,
        units_a_core=64,
        threads_a_core=2048,
        shared_kib_a_core=164,
        shared_kib_a_block=163,
        l2_mib=40,
        ghz=1.41,
        gb_a_second=1555,
    ),
    "h100": Card(
        name="H100",
        gib=79.1,
        capability=(9, 0),
        cores=132,
        units_a_core=128,
        threads_a_core=2048,
        shared_kib_a_core=228,
        shared_kib_a_block=227,
        l2_mib=50,
        ghz=1.98,
        gb_a_second=3352,
    ),
}


def usable_share() -> float:
    """The share of a GPU's memory that JAX takes, and that it never goes beyond."""
    given = {name: os.environ[name] for name in (SHARE_SETTING, _OLDER_SHARE_SETTING) if os.environ.get(name)}
    if not given:
        return _DEFAULT_SHARE
    if len(given) > 1:
        raise UserError(f"JAX refuses {SHARE_SETTING} together with {_OLDER_SHARE_SETTING}. Unset the second.")
    [(name, value)] = given.items()
    with contextlib.suppress(ValueError):
        if 0 < float(value) <= 1:
            return float(value)
    raise UserError(f"{name}={value} is not a share of the GPU's memory. Set it to a number such as 0.9.")


def _require_plugin() -> None:
    """A plugin that was built for another jaxlib can crash the process."""
    version = importlib.metadata.version("jaxlib")
    if set(cuda.plugins().values()) != {version}:
        raise UserError(
            f"Compiling for a GPU needs JAX's CUDA plugin at version {version}, on Linux, but no card. To install it:\n"
            f"  pip install --no-deps --upgrade --target ~/jax-cuda jax-cuda12-pjrt=={version} "
            f"jax-cuda12-plugin=={version} nvidia-cuda-nvcc-cu12\n"
            "Then run this command with PYTHONPATH=~/jax-cuda. For an estimate without the plugin, pass "
            "--device_memory and --dtype in place of --device."
        )
