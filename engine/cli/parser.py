"""Parsing and validation of command-line arguments."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from ..core.documents import find_closest_match, format_value, prefix_errors
from ..core.errors import InputError
from ..core.setting_spec import check_choice
from ..options import OPTIONS, Option, parse_keyword, parse_path
from .reporters import REPORTERS

CLIP_ARGUMENT = (
    "CLIP",
    "a movie, a still, a directory of numbered images, one of them, or a pattern: plate.####.exr",
)
COMMANDS = {
    "segment": ("turn strokes or masks into a matte for every frame", CLIP_ARGUMENT),
    "regions": ("divide a clip into regions that are stable over time", CLIP_ARGUMENT),
    "stylize": ("paint a clip as a cartoon, a watercolour or brush strokes", CLIP_ARGUMENT),
    "export": ("write a result directory's mattes in another format", ("DIR", "the result directory")),
    "batch": ("run a list of shots, locally or on a cluster", ("SHOTS.toml", "the batch file")),
    "download": ("download the model before its first use", None),
}
PROGRESS_OPTION = Option(
    "progress",
    "the progress format (default: bars on a terminal, else plain)",
    (parse_keyword,),
    "|".join(REPORTERS),
    tuple(REPORTERS),
)
EXIT_STATUS_HELP = "exit status: 0 success, 2 invalid input, 1 any other failure"


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # By default, argparse reads a negative range such as -8--3 as an option.
        self._negative_number_matcher = re.compile(r"-\.?[0-9]")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}: see {self.prog} --help")


def parse_arguments(argv: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """Return the command and its specified options by name. The positional argument is named `source`."""
    arguments, unknown_arguments = _build_parser().parse_known_args(argv)
    command, raw_values = arguments.command, vars(arguments)
    options = [*OPTIONS[command], PROGRESS_OPTION]
    if unknown_arguments:
        _reject_unknown_arguments(unknown_arguments, command, options)
    values = {
        option.name: _parse_option(option, raw_values[option.name])
        for option in options
        if option.name in raw_values
    }
    if "source" in raw_values:
        values["source"] = parse_path(raw_values["source"])
    return command, values


def _build_parser() -> Parser:
    parser = Parser(
        prog="vidseg",
        description="Mattes, editable masks and flicker-free stylization for video.",
        epilog=EXIT_STATUS_HELP,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"vidseg {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, source) in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=EXIT_STATUS_HELP,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        if source:
            subparser.add_argument("source", metavar=source[0], help=source[1])
        for option in [*OPTIONS[name], PROGRESS_OPTION]:
            _add_option(subparser, option)
    return parser


def _add_option(parser: argparse.ArgumentParser, option: Option) -> None:
    keywords: dict[str, Any] = {"action": "store_true"}
    if option.parsers:
        keywords = {
            "action": "append",
            "nargs": len(option.parsers),
            "metavar": tuple(option.metavar.split()),
        }
    help = option.help.replace("%", "%%") + ("; may be repeated" if option.is_repeatable else "")
    parser.add_argument(option.flag, required=option.is_required, help=help, **keywords)


def _parse_option(option: Option, occurrences: Any) -> Any:
    if not option.parsers:
        return occurrences
    values = []
    for texts in occurrences:
        with prefix_errors(option.flag):
            parts = [parse(text) for parse, text in zip(option.parsers, texts, strict=True)]
        if option.choices:
            check_choice(option.flag, parts[0], option.choices)
        values.append(parts[0] if len(parts) == 1 else tuple(parts))
    return values if option.is_repeatable else values[-1]


def _reject_unknown_arguments(unknown_arguments: list[str], command: str, options: list[Option]) -> NoReturn:
    argument = unknown_arguments[0]
    if not argument.startswith("-"):
        raise InputError(
            f"{format_value(argument)} is an unexpected argument: quote a path with spaces, "
            "and specify a sequence by its directory or one of its files"
        )
    suggestion = find_closest_match(argument.partition("=")[0], [option.flag for option in options])
    remedy = f"use {suggestion}" if suggestion else f"see vidseg {command} --help"
    raise InputError(f"vidseg {command} has no option {format_value(argument)}: {remedy}")
