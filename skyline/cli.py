"""The `skyline` command: its arguments. The work is imported only once a command is chosen."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

from skyline.errors import SkylineError

_Handler = Callable[[argparse.Namespace], int | None]


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    try:
        if arguments[:1] == ["run"]:  # Its arguments are Hydra's.
            _start()
            from skyline.entry.main import launch

            launch(arguments[1:])
            return 0
        options = _parser().parse_args(arguments or ["--help"])
        _start()
        return options.handler(options) or 0
    except SkylineError as error:
        from skyline.terminal import plain

        print(f"Error: {plain(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Run the same command to go on from here.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As in `skyline show RUN | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _start() -> None:
    from skyline.terminal import start_logging

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    start_logging()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="skyline",
        description="Measure the accuracy of ideal constrained code generation on LiveCodeBench.",
        epilog="Start with: skyline run experiment=quickstart",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    commands.add_parser("run", help="run one cell, or a sweep with -m (see `skyline run --help`)")

    def command(name: str, handler: _Handler, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(handler=handler)
        return added

    grade = command("grade", _grade, "give each rollout of a generations file its verdict")
    grade.add_argument(
        "problems", metavar="PROBLEMS", help="a file, a folder, a release or starter"
    )
    grade.add_argument("generations", metavar="GENERATIONS", type=Path)
    grade.add_argument("--out", required=True, type=Path, metavar="FILE.jsonl")
    grade.add_argument("--workers", type=int, metavar="N", help="default: the granted cores")
    grade.add_argument("--harness", choices=("official", "process"), default="official")
    grade.add_argument("--extraction", choices=("chat", "base"), default="chat")
    grade.add_argument("--timeout", type=float, default=6, metavar="S", help="per test (6)")
    grade.add_argument("--public-timeout", type=float, metavar="S", help="per public test")
    grade.add_argument("--memory-mb", type=int, default=4096, metavar="MB")
    grade.add_argument("--float-tolerance", type=float, default=0, metavar="X")
    grade.add_argument("--require-sandbox", action="store_true", help="stop if a guard is missing")
    grade.add_argument("--store", default="outputs/store", help="where outcomes are kept")
    grade.add_argument("--no-cache", action="store_true", help="neither read nor write the store")
    return parser


def _grade(options: argparse.Namespace) -> None:
    from skyline.commands.grade import grade_file
    from skyline.settings.schema import GraderSettings, Settings

    keys = (
        "workers",
        "timeout",
        "public_timeout",
        "memory_mb",
        "float_tolerance",
        "require_sandbox",
    )
    settings = Settings(
        harness=options.harness,
        extraction=options.extraction,
        store=options.store,
        grader=GraderSettings(**{key: getattr(options, key) for key in keys}),
    )
    grade_file(options.problems, options.generations, options.out, settings, not options.no_cache)
