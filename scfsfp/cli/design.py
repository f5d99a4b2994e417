"""The flags that say what panel is wanted, and how to train for it."""

from __future__ import annotations

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

import scfsfp

#: A flag that takes several values, and may be repeated.
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def add_panel(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the panel").add_argument
    add("-n", "--n-top-genes", type=int, default=64, metavar="N", help="its size, with included genes (default: 64)")
    add("--method", choices=["udrn", "iclfs"], default="udrn", help="default: udrn")
    add("--labels-key", metavar="COLUMN", help="the column of `obs` with cell types (default: those of --annotations)")
    add("--batch-key", metavar="COLUMN", help="the column of donors or samples, whose differences to ignore")
    add("--mask-var", metavar="COLUMN", help="the column of `var` that marks the genes that may be chosen")
    add("--include", metavar="GENE", help="genes that must be on it", **_SEVERAL)
    add("--include-from", type=Path, metavar="FILE", help="a list of such genes, for example a base panel")
    add("--exclude", metavar="GENE", help="genes that must not be on it", **_SEVERAL)
    add("--exclude-from", type=Path, metavar="FILE", help="a list of such genes")
    add("--priority", type=_setting, metavar="TYPE=WEIGHT", help="types that matter more than 1", **_SEVERAL)
    add("--pair", nargs=2, action="append", default=[], metavar="TYPE", help="two types that must be told apart")


def add_constraints(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("constraints", "Expression is in mean counts per cell of a type.").add_argument
    add("--exclude-families", metavar="FAMILY", help="such as mitochondrial, ribosomal or cell_cycle", **_SEVERAL)
    add("--probeable", type=Path, metavar="FILE", help="the vendor's list of genes that can be probed")
    add("--min-expression", type=float, metavar="X", help="a gene must reach this in some type")
    add("--max-expression", type=float, metavar="X", help="a gene may not pass this in any type")
    add("--expression-budget", type=float, metavar="X", help="the panel's sum may not pass this in any type")


def add_training(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--neighbors-key", metavar="KEY", help="the stored graph whose structure to keep")
    add("--use-rep", metavar="KEY", help="the entry of `obsm` to build that graph on")
    add("--n-components", type=int, default=2, metavar="N", help="the map's dimensions (default: 2)")
    add("--recipe", choices=["default", "paper"], default="default", help="`paper` is the method as published")
    add("--max-steps", type=int, metavar="N", help="training steps (default: the recipe's)")
    add("--batch-size", type=int, metavar="N", help="default: the recipe's")
    add("--option", type=_setting, metavar="NAME=VALUE", help="other settings of the recipe", **_SEVERAL)
    add("--device", default="auto", help="cpu, cuda or mps (default: the fastest there is)")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--key-added", metavar="KEY", help="the result's name (default: the method's)")


def genes(names: list[str], path: Path | None) -> list[str] | None:
    return names + (scfsfp.io.read_genes(path) if path else []) or None


def constraints(args: Namespace) -> scfsfp.Constraints:
    return scfsfp.Constraints(
        exclude_families=args.exclude_families,
        probeable=args.probeable,
        min_expression=args.min_expression,
        max_expression=args.max_expression,
        expression_budget=args.expression_budget,
    )


def priorities(args: Namespace) -> scfsfp.Priorities | None:
    return scfsfp.Priorities(types=dict(args.priority), pairs=args.pair) if args.priority or args.pair else None


def _setting(text: str) -> tuple[str, Any]:
    """A name, which may hold `=`, and a value in JSON or as bare text."""
    name, _, value = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"{text!r} needs a name, '=' and a value")
    try:
        return name, json.loads(value)
    except json.JSONDecodeError:
        return name, value
