"""The arguments of every command but `run` and `fetch`, which take Hydra's."""

import argparse
from collections.abc import Callable
from pathlib import Path

_NEVER_WRITTEN = (".csv", ".tsv", ".parquet", ".xlsx", ".gz", ".pdf", ".png", ".svg")
_RUN = "a run's folder, or wandb:ENTITY/PROJECT/RUN"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="skyline",
        description="Measure the accuracy of ideal constrained code generation on LiveCodeBench.",
        epilog="Start with: skyline run experiment=quickstart",
    )
    commands = parser.add_subparsers(metavar="COMMAND", dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    command("run", "run one cell, or a sweep with -m (see `skyline run --help`)")
    command("fetch", "download the problems and models that a run or sweep needs")
    status = command("status", "show a sweep's cells, results and failures")
    status.add_argument("sweep", metavar="SWEEP", type=Path, help="the sweep's folder")
    _grade(command("grade", "give each rollout of a generations file its verdict"))

    tables = command("tables", "write a study's tables, study.csv and figures")
    _study(tables, "DIR", Path)
    tables.add_argument("--all", action="store_true", help="print every k and difficulty too")
    _study(command("report", "write a study's interactive page"), "FILE.html", _file("HTML"))
    panels = command("panels", "create or update the comparison view in W&B")
    panels.add_argument("project", metavar="wandb:ENTITY/PROJECT")

    show = _on_run(command("show", "list a run's problems, and its valid but wrong rollouts"))
    show.add_argument("--problem", metavar="ID")
    show.add_argument(
        "--limit", type=_count, default=10, metavar="N", help="rollouts to print (10)"
    )
    _judge(command("judge", "hold an inference method against a reference run"))
    compare = command("compare", "paired differences between two runs")
    compare.add_argument("a", metavar="A", help=_RUN)
    compare.add_argument("b", metavar="B", help="another; A's potential is used for both")
    compare.add_argument("--out", type=_file("JSON"), metavar="FILE.json")
    harnesses = _on_run(
        command("harnesses", "show where the two harnesses judge a run differently")
    )
    harnesses.add_argument(
        "--limit", type=_count, default=50, metavar="N", help="rows to print (50)"
    )

    reproduce = _on_run(
        command("reproduce", "make a run again, from its folder or its config.yaml")
    )
    reproduce.add_argument(
        "--regrade", action="store_true", help="grade its rollouts; do not sample"
    )
    reproduce.add_argument("--out", type=Path, metavar="DIR", help="the new run's folder")
    export = _on_run(command("export", "write a run in the official runner's form"))
    export.add_argument("--out", required=True, type=_file("JSON"), metavar="FILE.json")
    sync = command("sync", "upload runs to W&B from their folders")
    sync.add_argument("folder", metavar="FOLDER", type=Path, help="a run, or a folder of runs")
    sync.add_argument("--project")
    sync.add_argument("--entity")
    sync.add_argument("--new", action="store_true", help="as new W&B runs")
    command("doctor", "say what this machine can do")
    return parser


def _grade(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "problems", metavar="PROBLEMS", help="a file, a folder, a release or starter"
    )
    parser.add_argument("generations", metavar="GENERATIONS", type=Path)
    parser.add_argument("--out", required=True, type=_file("JSON Lines"), metavar="FILE.jsonl")
    parser.add_argument("--workers", type=_count, metavar="N", help="default: the granted cores")
    parser.add_argument("--harness", choices=("official", "process"), default="official")
    parser.add_argument("--extraction", choices=("chat", "base"), default="chat")
    parser.add_argument("--timeout", type=float, metavar="S", help="per test (6)")
    parser.add_argument("--public-timeout", type=float, metavar="S", help="per public test")
    parser.add_argument("--memory-mb", type=_count, metavar="MB", help="per program (4096)")
    parser.add_argument("--float-tolerance", type=float, metavar="X", help="default: exact")
    parser.add_argument("--require-sandbox", action="store_true", help="stop if a guard is missing")
    parser.add_argument("--store", metavar="DIR", help="where outcomes are kept (outputs/store)")
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the store")


def _study(parser: argparse.ArgumentParser, out: str, kind: Callable[[str], Path]) -> None:
    sources = "a folder of runs, wandb:ENTITY/PROJECT, or `published` for the published figures"
    parser.add_argument("source", metavar="SOURCE", help=sources)
    parser.add_argument("--out", required=True, type=kind, metavar=out)
    parser.add_argument("--group", help="only runs of this W&B group")
    parser.add_argument("--tag", help="only runs with this tag")
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        type=_condition,
        metavar="KEY=VALUE",
        help="only runs with this setting, such as harness=official; may be repeated",
    )
    common = "count only the problems that every run has"
    parser.add_argument("--common-problems", action="store_true", help=common)
    parser.add_argument("--published", action="store_true", help="compare with the published study")


def _judge(parser: argparse.ArgumentParser) -> None:
    kinds = "a generations file, a genlm-eval folder or a run"
    parser.add_argument("samples", metavar="SAMPLES", help=kinds)
    parser.add_argument("--reference", required=True, metavar="RUN", help=_RUN)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    default = "default: the number of particles, or 1 for a run"
    parser.add_argument("--budget", type=_count, metavar="M", help=default)
    parser.add_argument("--extraction", choices=("chat", "base"), help="default: the reference's")
    _problems(parser)


def _on_run(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("run", metavar="RUN", help=_RUN)
    _problems(parser)
    return parser


def _problems(parser: argparse.ArgumentParser) -> None:
    moved = "where the run's problems lie, if they have moved"
    parser.add_argument("--problems", type=Path, metavar="PATH", help=moved)


def _file(form: str) -> Callable[[str], Path]:
    def checked(text: str) -> Path:
        if (path := Path(text)).suffix.lower() in _NEVER_WRITTEN:
            raise argparse.ArgumentTypeError(f"the file will hold {form}, not {path.suffix}")
        return path

    return checked


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"takes a whole number, 1 or more, not {text!r}")
    return int(text)


def _condition(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"takes KEY=VALUE, not {text!r}")
    return key, value
