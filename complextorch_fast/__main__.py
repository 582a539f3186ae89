"""The command line: ``python -m complextorch_fast --help``."""

import argparse
from collections.abc import Callable, Sequence

from complextorch_fast.modulation import command as train
from complextorch_fast.runtime import info


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m complextorch_fast")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    def command(name: str, run: Callable[[argparse.Namespace], None], about: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=about, description=about)
        subparser.set_defaults(run=run)
        return subparser

    command(
        "info", lambda _: print(info.report()), "print versions, devices, and which paths are live and why"
    )
    train.add_arguments(
        command(
            "train", train.run, "train a modulation classifier on half of the frames, and test on the rest"
        )
    )
    arguments = parser.parse_args(argv)
    arguments.run(arguments)


if __name__ == "__main__":
    main()
