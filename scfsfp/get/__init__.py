"""Results as tables."""

from ._expression import expression
from ._panel import panel

__all__ = ["expression", "panel"]
