"""The command line: ``python -m complextorch_fast --help``."""

import argparse
import sys
from collections.abc import Sequence

from complextorch_fast.runtime import info


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m complextorch_fast")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    about = "print versions, devices, and which paths are live and why"
    commands.add_parser("info", help=about, description=about).set_defaults(
        run=lambda _: print(info.report())
    )
    arguments = parser.parse_args(argv)
    arguments.run(arguments)
    return 0


if __name__ == "__main__":
    sys.exit(main())
