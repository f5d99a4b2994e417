"""Where training runs, and random numbers that leave the global generators alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from . import log


def choose_device(name: str | torch.device) -> torch.device:
    """Resolve `"auto"` to CUDA, then MPS, then the CPU, and refuse a device that is not there."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    kind, _, index = (present[0] if name == "auto" else str(name)).partition(":")
    if not (index or "0").isdigit() or int(index or 0) >= counts.get(kind, 0):
        raise ValueError(f"device={str(name)!r} is not available here. Pass 'auto' or one of {log.listed(present)}.")
    device = torch.device(kind, int(index)) if index else torch.device(kind)
    log.info(f"    using device {str(device)!r}")
    return device


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy as float32 or int64: MPS has no float64."""
    return torch.tensor(np.ascontiguousarray(array, np.int64 if array.dtype.kind in "iu" else np.float32)).to(device)


class Noise:
    """Random tensors, made on the device from a generator of their own.

    Drawing costs more than the rest of a small step on a CPU, so each kind of noise is drawn once, into a large
    pool, and a request gets a window that starts at a random place. Do not write to the result.
    """

    POOL_SIZE = 2**20

    def __init__(self, rng: np.random.Generator, device: torch.device) -> None:
        self.device, self.rng = device, rng
        self.pools: dict[str, torch.Tensor] = {}
        self.generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))

    def uniform(self, *shape: int) -> torch.Tensor:
        return self._window("uniform", shape, lambda uniform: uniform)

    def normal(self, *shape: int) -> torch.Tensor:
        return self._window("normal", shape, lambda uniform: math.sqrt(2) * (2 * uniform - 1).erfinv())

    def logistic(self, *shape: int) -> torch.Tensor:
        return self._window("logistic", shape, torch.logit)

    def _window(
        self, kind: str, shape: tuple[int, ...], quantile: Callable[[torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        size = math.prod(shape)
        if len(self.pools.get(kind, ())) < 2 * size + 1:
            uniform = torch.rand(self.POOL_SIZE + 2 * size, generator=self.generator, device=self.device)
            self.pools[kind] = quantile(uniform.clamp(1e-6, 1 - 1e-6))
        start = int(self.rng.integers(len(self.pools[kind]) - size))
        return self.pools[kind][start : start + size].view(shape)

    def integers(self, high: int, *shape: int) -> torch.Tensor:
        return torch.randint(high, shape, generator=self.generator, device=self.device)

    def permutation(self, n: int) -> torch.Tensor:
        return torch.randperm(n, generator=self.generator, device=self.device)


@contextmanager
def seeded_weights(rng: np.random.Generator) -> Iterator[None]:
    """Layers draw their first weights from torch's global generator: seed it, and put it back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield
