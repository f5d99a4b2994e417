"""Refuses a job that cannot fit, before it starts."""

from __future__ import annotations

import math
import os
from pathlib import Path

#: A container's or batch job's limit, where Linux sets one.
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def total_memory() -> float:
    """In bytes. Infinite where the system does not say."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    limit = _CGROUP_LIMIT.read_text().strip() if _CGROUP_LIMIT.exists() else ""
    return min(total, int(limit)) if limit.isdigit() else total


def require_memory(n_bytes: float, job: str, fix: str) -> None:
    if n_bytes > 0.8 * (total := total_memory()):
        raise ValueError(
            f"{job} needs about {n_bytes / 2**30:,.1f} GiB, and this machine has {total / 2**30:,.1f} GiB. {fix}"
        )
