"""`python -m workbench COMMAND`. Each command's module has a docstring, `add_options` and `run`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from workbench import doctor
from workbench.borrowed import check, placeholder, run
from workbench.course import handouts, mark

COMMANDS = {
    "run": run,
    "check": check,
    "placeholder": placeholder,
    "doctor": doctor,
    "handouts": handouts,
    "mark": mark,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m workbench")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_options(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    return int(options.run(options))


if __name__ == "__main__":
    sys.exit(main())
