"""Seeds for the random ops, made on the host."""

import numpy as np

from popxl._graph.emit import Array

__all__ = ["create_seeds", "two_uint32_to_uint64", "uint64_to_two_uint32"]


def uint64_to_two_uint32(num: int) -> tuple[np.uint32, np.uint32]:
    """The high word, then the low one."""
    high, low = divmod(int(num), 2**32)
    return np.uint32(high), np.uint32(low)


def two_uint32_to_uint64(a: int, b: int) -> np.uint64:
    return np.uint64(int(a) * 2**32 + int(b))


def create_seeds(
    seed: int, offset: int = 0, batches_per_step: int = 1, gradient_accumulation_factor: int = 1, replicas: int = 1
) -> Array:
    """Independent seeds, shaped (batches, accumulation, replicas, 2) without the axes of size 1."""
    shape = (batches_per_step, gradient_accumulation_factor, replicas)
    draws = np.random.default_rng(seed + offset).integers(0, 2**64, shape, dtype=np.uint64)
    return np.stack(np.divmod(draws, np.uint64(2**32)), axis=-1).astype(np.uint32).squeeze()
