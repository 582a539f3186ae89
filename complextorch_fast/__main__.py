"""The command line: ``python -m complextorch_fast --help``."""

import argparse
from collections.abc import Sequence

from complextorch_fast.modulation.commands import COMMANDS
from complextorch_fast.modulation.errors import UserError
from complextorch_fast.modulation.text import printable
from complextorch_fast.runtime.info import report


def info(_: argparse.Namespace) -> None:
    """Print versions, devices, and which paths are live and why."""
    print(report())


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="complextorch-fast")
    subparsers = parser.add_subparsers(title="commands", dest="command", required=True)
    for run, add_options in ((info, lambda _: None), *COMMANDS):
        subparser = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        subparser.set_defaults(run=run)
        add_options(subparser)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (UserError, OSError) as error:
        raise SystemExit(f"error: {printable(str(error))}") from None
    except KeyboardInterrupt:
        hint = "; add --resume to go on" if hasattr(arguments, "resume") else ""
        parser.exit(130, f"interrupted{hint}\n")


if __name__ == "__main__":
    main()
