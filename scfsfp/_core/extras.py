"""Optional dependencies."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}. Install it with `pip install {module}`, "
            f'or with `pip install ".[{extra}]"` in a clone of scfsfp.'
        ) from error
