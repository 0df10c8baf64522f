"""The batch file: a TOML list of shots, whose keys are the commands' options."""

import os
import tomllib
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from .. import options
from ..core.documents import find_closest_match, format_value, load_document, prefix_errors
from ..core.errors import InputError
from ..options import OPTIONS, STYLE_OPTIONS, Option
from ..storage.strokes_file import read_prompts
from ..styles.style_table import STYLES

VERSION = 1
STEPS = ("segment", "regions", "stylize", "export")
# A step runs when the shot has any of these keys.
TRIGGER_KEYS = {
    "segment": ("strokes", "mask", "object_mask"),
    "regions": ("regions",),
    "stylize": ("style",),
    "export": ("export",),
}
# Excludes --out, --style and --format, which come from the shot's `out`, `style` and `export` keys.
STEP_OPTIONS = {
    step: [option for option in OPTIONS[step] if not option.is_required and option.name != "out"]
    for step in STEPS
}
SHOT_KEYS = ["name", "clip", "out", "regions", "style", "export"]
KEYS = sorted({*SHOT_KEYS, *(option.name for step in STEPS for option in STEP_OPTIONS[step])})

Table = dict[str, Any]


@dataclass(frozen=True)
class BatchEntry:
    """One shot's `vidseg` command lines, in order, or the `error` that prevents it from running.

    `input_paths` are the clip and the other files that the commands read.
    """

    name: str
    result_directory: Path | None = None
    input_paths: tuple[Path, ...] = ()
    commands: tuple[tuple[str, ...], ...] = ()
    error: str = ""

    def writes_files_of(self, other: "BatchEntry") -> bool:
        """Return whether this shot's result directory is that of `other`, or holds one of its inputs."""
        root = self.result_directory
        return root is not None and (
            root == other.result_directory or any(path.is_relative_to(root) for path in other.input_paths)
        )


def read_batch(path: str | Path) -> list[BatchEntry]:
    """Return the shots of the batch file `path`. Relative paths start at its directory.

    An invalid shot sets only that entry's `error`. An invalid file raises InputError.
    """
    path = Path(path)
    document = load_document(path, "batch file", "TOML", _parse_toml)
    with prefix_errors(path):
        defaults, shot_tables = _split_sections(document)
    shots: list[BatchEntry] = []
    for number, shot_table in enumerate(shot_tables, 1):
        name = _get_shot_name(shot_table, number)
        try:
            shots.append(_create_entry(name, _normalize_table(shot_table), defaults, path.absolute().parent))
        except InputError as error:
            shots.append(BatchEntry(name, error=str(error)))
    return shots


def _parse_toml(data: bytes) -> Table:
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        if b"\\" in data:
            raise ValueError(f"{error}; a path with backslashes needs single quotes") from None
        raise


def _split_sections(document: Table) -> tuple[Table, list[Any]]:
    """Validate the top-level keys, and return the `[defaults]` table and the `[[shot]]` tables."""
    version = document.get("version", VERSION)
    if type(version) is int and version > VERSION:
        raise InputError(f"version {format_value(version)} is from a newer VidSeg: update VidSeg")
    if type(version) is not int or version != VERSION:
        raise InputError(f"version is {format_value(version)}: use the integer {VERSION}")
    for key in document.keys() - {"version", "defaults", "shot"}:
        raise InputError(
            f"{format_value(key)} is an unknown top-level key: use version, [defaults] and [[shot]]"
        )
    shot_tables = _ensure_list(document.get("shot", []))
    if not shot_tables:
        raise InputError("the file has no shots: add a [[shot]] table for each")
    with prefix_errors("[defaults]"):
        return _normalize_table(document.get("defaults", {})), shot_tables


def _normalize_table(table_value: Any) -> Table:
    """Validate the keys of `table_value`, and return it with their hyphens replaced by underscores."""
    if not isinstance(table_value, dict):
        raise InputError(f"{format_value(table_value)} is not a table: use key = value lines")
    table: Table = {}
    for raw_key, value in table_value.items():
        key = raw_key.replace("-", "_")
        if key not in KEYS:
            suggestion = "export" if key == "format" else find_closest_match(key, KEYS)
            remedy = f"use {suggestion}" if suggestion else "remove it"
            raise InputError(f"{format_value(raw_key)} is an unknown key: {remedy}")
        if key in table:
            raise InputError(f"{key} appears twice: remove one")
        table[key] = value
    return table


def _get_shot_name(shot_table: Any, number: int) -> str:
    name = shot_table.get("name", shot_table.get("out")) if isinstance(shot_table, dict) else None
    words = str(name).split() if type(name) in (str, int) else []
    printable = "".join(character for character in " ".join(words) if unicodedata.category(character) != "Cc")
    return printable or f"shot {number}"


def _create_entry(name: str, shot_table: Table, defaults: Table, base_directory: Path) -> BatchEntry:
    table = defaults | shot_table
    steps = [step for step in STEPS if any(_is_set(table, key) for key in TRIGGER_KEYS[step])]
    if not steps:
        raise InputError("the shot has no step to run: add strokes, mask, regions, style or export")
    for key in ("out", *(["clip"] if steps != ["export"] else [])):
        if key not in table:
            raise InputError(f"{key} is missing: add it")
    result_directory = _resolve_path("out", table["out"], base_directory)
    clip = _resolve_path("clip", table["clip"], base_directory) if "clip" in table else None

    commands, used_keys = [], set(SHOT_KEYS)
    for step in steps:
        for prefix in _build_command_prefixes(step, table, clip, result_directory):
            applicable_options = [option for option in STEP_OPTIONS[step] if _is_applicable(option, prefix)]
            used_keys.update(option.name for option in applicable_options)
            command = list(prefix)
            for option in applicable_options:
                if option.name in table:
                    command += _format_option(option, table[option.name], base_directory)
            commands.append(tuple(command))
    for key in shot_table.keys() - used_keys:
        if _is_set(shot_table, key) or key not in TRIGGER_KEYS["segment"]:
            raise InputError(f"{key} belongs to a step or style that this shot does not have: remove it")
    # Every path in a command is absolute, either as an argument or as the value of --option=value.
    values = (text.partition("=")[2] if text.startswith("--") else text for text in chain(*commands))
    root = _resolve_symlinks(result_directory)
    input_paths = {_resolve_symlinks(value) for value in values if Path(value).is_absolute()} - {root}
    input_paths.update(map(_resolve_symlinks, _list_mask_paths(table, base_directory)))
    return BatchEntry(name, root, tuple(sorted(input_paths)), tuple(commands))


def _list_mask_paths(table: Table, base_directory: Path) -> list[str | Path]:
    """Return the masks that the shot's strokes files list. The command itself reports an invalid file."""
    paths = []
    for value in _ensure_list(table["strokes"]) if _is_set(table, "strokes") else ():
        with suppress(InputError):
            paths += [key.path for key in read_prompts(_resolve_path("strokes", value, base_directory))[1]]
    return paths


def _resolve_symlinks(path: str | Path) -> Path:
    return Path(os.path.realpath(path))  # Unlike `Path.resolve`, this accepts a symlink loop.


def _is_set(table: Table, key: str) -> bool:
    """Return whether `key` is enabled. False or an empty list disables a key from `[defaults]`."""
    value = table.get(key, False)
    return value is not False and value != []


def _build_command_prefixes(
    step: str, table: Table, clip: Path | None, result_directory: Path
) -> list[tuple[str, ...]]:
    """Return the leading arguments of each command of `step`: one command per style or export format."""
    if step == "export":
        return [
            (step, str(result_directory), f"--format={_format_scalar(step, name)}")
            for name in _ensure_list(table[step])
        ]
    prefix = (step, str(clip), f"--out={result_directory}")
    if step == "stylize":
        styles = [
            options.parse_keyword(_format_scalar("style", name)) for name in _ensure_list(table["style"])
        ]
        return [(*prefix, f"--style={style}") for style in styles]
    if step == "regions":
        _check_boolean(step, table[step])
    return [prefix]


def _is_applicable(option: Option, prefix: tuple[str, ...]) -> bool:
    """Return False if `option` is a setting of a style other than the one that `prefix` selects."""
    style = STYLES.get(prefix[-1].removeprefix("--style="))
    return style is None or option not in STYLE_OPTIONS or option.name in style.settings_class.get_specs()


def _format_option(option: Option, value: Any, base_directory: Path) -> list[str]:
    """Return the command-line arguments that set `option` to the TOML `value`."""
    if not option.parsers:
        return [option.flag] if _check_boolean(option.name, value) else []
    if value is False:
        return []
    if len(option.parsers) == 1:
        if option.name == "frames" and isinstance(value, list):
            raise InputError(f'frames is {format_value(value)}: use the string "FIRST-LAST"')
        occurrences = _ensure_list(value) if option.is_repeatable else [value]
        texts = [
            _format_argument(option, option.parsers[0], occurrence, base_directory)
            for occurrence in occurrences
        ]
        return [f"{option.flag}={text}" for text in texts]
    arguments = []
    is_nested = isinstance(value, list) and all(isinstance(item, list) for item in value)
    for occurrence in value if is_nested else [value]:
        if not isinstance(occurrence, list) or len(occurrence) != len(option.parsers):
            placeholders = ", ".join(option.metavar.split())
            raise InputError(f"{option.name} has {format_value(occurrence)}: use a list of [{placeholders}]")
        parts = [
            _format_argument(option, parser, part, base_directory)
            for parser, part in zip(option.parsers, occurrence, strict=True)
        ]
        # A leading space stops argparse from reading a name such as -x as an option. Names are stripped.
        arguments += [option.flag, *(f" {part}" if part.startswith("-") else part for part in parts)]
    return arguments


def _format_argument(option: Option, parser: object, value: Any, base_directory: Path) -> str:
    if parser is options.parse_path:
        return str(_resolve_path(option.name, value, base_directory))
    return _format_scalar(option.name, value)


def _ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _check_boolean(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key} is {format_value(value)}: use true or false")
    return value


def _format_scalar(key: str, value: Any) -> str:
    if type(value) not in (str, int, float):
        raise InputError(f"{key} is {format_value(value)}: use a single string or number")
    text = str(value)
    if any(character < " " for character in text):
        raise InputError(f"{key} is {format_value(text)}: a path with backslashes needs single quotes")
    return text


def _resolve_path(key: str, value: Any, base_directory: Path) -> Path:
    text = _format_scalar(key, value)
    # Accept Windows path separators, so that the same batch file works on a Linux farm.
    if not os.path.lexists(base_directory / text):
        text = text.replace("\\", "/")
    with prefix_errors(key):
        return base_directory / options.parse_path(text)
