"""Run a PyTorch program on workbench: `import torch` gives workbench in it."""

from __future__ import annotations

import argparse
import runpy
import sys
from pathlib import Path

from workbench.borrowed.finder import as_torch


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", action="store_true", help="PROGRAM is a module, as for `python -m`")
    # With two positionals, argparse would drop a `--` from the program's own arguments.
    parser.add_argument(
        "words", nargs=argparse.PARSER, metavar="PROGRAM", help="a script, and its arguments"
    )


def run(options: argparse.Namespace) -> int:
    program = options.words[0]
    if not options.m and not Path(program).exists():
        sys.exit(f"There is no file {program}.")
    if not options.m and program.endswith(".ipynb"):
        sys.exit(f"{program} is a notebook. Open it, and run `%load_ext workbench` first.")
    as_torch()
    sys.argv[:] = options.words
    if options.m:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return 0
    if not sys.flags.safe_path:  # Python would put the script's folder first, not the current one.
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(program, run_name="__main__")
    return 0
