"""The HTML report."""

from ._report import report

__all__ = ["report"]
