"""The options of each command, shared by the command-line parser and the batch file reader."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .core.documents import format_value
from .core.errors import InputError
from .core.setting_spec import check_choice
from .core.settings import EdgeSettings, Resources, TrackSettings
from .exports.format_table import FORMATS
from .regions.settings import RegionSettings
from .styles.style_table import PRESETS, STYLES

# Blender's own command line, and so Flamenco, writes a range as 1..10.
FRAME_RANGE_PATTERN = re.compile(r"\s*(-?[0-9]{1,10})\s*(?:(?:-|\.\.)\s*(-?[0-9]{1,10})\s*)?")


def parse_frame_range(text: str) -> range:
    """Parse `FIRST-LAST` or `FIRST..LAST`, both inclusive, or a single frame number, such as -8."""
    match = FRAME_RANGE_PATTERN.fullmatch(text)
    if not match:
        raise InputError(f"{format_value(text)} is not a frame range: use FIRST-LAST, such as 1001-1050")
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        separator = ".." if last < 0 else "-"
        raise InputError(f"the range {text.strip()} is reversed: use {last}{separator}{first}")
    return range(first, last + 1)


def parse_frame_ranges(text: str) -> list[range]:
    return [parse_frame_range(part) for part in text.split(",")]


def parse_integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"{format_value(text)} is not an integer: use a value such as 12") from None


def parse_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{format_value(text)} is not a number: use a value such as 0.5") from None


def parse_path(text: str) -> Path:
    # An unset shell variable gives an empty path, which would mean the current directory.
    if not text.strip():
        raise InputError("the path is empty: specify a file or directory")
    try:
        return Path(text).expanduser()
    except RuntimeError:  # The text starts with a tilde but names no user.
        return Path(text)


def format_encoding_error(error: UnicodeEncodeError) -> str:
    """Return the message for a path or an argument that the system's locale cannot represent."""
    return (
        f"{error.object!a} cannot be encoded as {error.encoding}: "
        "use a UTF-8 locale, or set the environment variable PYTHONUTF8=1"
    )


def parse_keyword(text: str) -> str:
    """Return `text` stripped and in lower case, with the US spelling of watercolour normalized."""
    return text.strip().lower().replace("watercolor", "watercolour")


@dataclass(frozen=True)
class Option:
    """An option `--name` with one value for each of `parsers`, or a boolean flag if there are none."""

    name: str
    help: str
    parsers: tuple[Callable[[str], Any], ...] = ()
    metavar: str = ""
    choices: tuple[str, ...] = ()
    is_repeatable: bool = False
    is_required: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def _create_choice_option(
    name: str, help: str, choices: tuple[str, ...], is_required: bool = False
) -> Option:
    return Option(name, help, (parse_keyword,), "|".join(choices), choices, is_required=is_required)


def _create_setting_options(*settings_classes: Any) -> list[Option]:
    """Return an option for each declared setting. Classes may share settings, as the styles do."""
    options = {}
    for settings_class in settings_classes:
        for name, spec in settings_class.get_specs().items():
            owners = [owner for owner in settings_classes if name in owner.get_specs()]
            help = spec.help[0].lower() + spec.help[1:]
            if len(owners) < len(settings_classes):
                help = f"{', '.join(owner.style for owner in owners)}: {help}"
            if spec.choices:
                options[name] = _create_choice_option(
                    spec.option, f"{help} (default: {spec.default})", tuple(spec.choices)
                )
            elif spec.limits:
                parser = parse_integer if type(spec.default) is int else parse_float
                help = f"{help} ({spec.limits[0]} to {spec.limits[1]})"
                options[name] = Option(
                    spec.option,
                    help,
                    (parser,),
                    spec.unit.upper() if spec.unit in ("pixels", "degrees") else "N",
                )
            else:
                options[name] = Option(spec.option, help, (str,), "NAME")
    return list(options.values())


EDGE_OPTIONS = _create_setting_options(EdgeSettings)


def parse_edge_options(text: str) -> dict[str, Any]:
    """Parse comma-separated `OPTION=VALUE` pairs of `EDGE_OPTIONS`, and return the values by option name."""
    options_by_key, values = {option.flag.removeprefix("--"): option for option in EDGE_OPTIONS}, {}
    for pair in text.split(","):
        key, separator, value = pair.partition("=")
        if not separator:
            raise InputError(
                f"{format_value(pair)} is not OPTION=VALUE: use a list such as edges=hair,grow=1"
            )
        key = key.strip().lower().replace("_", "-")
        check_choice("the edge setting", key, options_by_key)
        values[options_by_key[key].name] = options_by_key[key].parsers[0](value)
    return values


RESULT_DIRECTORY_OPTION = Option("out", "the result directory", (parse_path,), "DIR", is_required=True)
FRAMES_OPTION = Option(
    "frames", "process only this range of source frames", (parse_frame_range,), "FIRST-LAST"
)
COLORSPACE_OPTION = Option(
    "colorspace",
    "the clip's colour space (default: that of its results, else from its metadata)",
    (str,),
    "NAME",
)
FORCE_OPTION = Option("force", "also recompute the results that are current")
OVERWRITE_OPTION = Option("overwrite", "replace the results of another clip")
MODEL_DIRECTORY_OPTION = Option(
    "model_folder", "the directory that stores the model weights", (parse_path,), "DIR"
)
DEVICE_OPTION, CACHE_OPTION = _create_setting_options(Resources)
STYLE_OPTIONS = _create_setting_options(*(style.settings_class for style in STYLES.values()))
REGION_OPTIONS = [
    Option("merge_strokes", "strokes that merge the regions they cross", (parse_path,), "FILE"),
    *_create_setting_options(RegionSettings),
]
PRESET_NAMES = "; ".join(f"{style}: {', '.join(presets)}" for style, presets in PRESETS.items())

OPTIONS: dict[str, list[Option]] = {
    "segment": [
        RESULT_DIRECTORY_OPTION,
        Option("strokes", "a strokes file", (parse_path,), "FILE", is_repeatable=True),
        Option(
            "mask",
            "a black-and-white or indexed mask",
            (parse_integer, parse_path),
            "FRAME IMAGE",
            is_repeatable=True,
        ),
        Option(
            "object_mask",
            "a black-and-white mask of the object NAME",
            (parse_integer, parse_path, str),
            "FRAME IMAGE NAME",
            is_repeatable=True,
        ),
        Option(
            "garbage",
            "an image sequence to remove from the mattes of OBJECT",
            (str, parse_path),
            "OBJECT CLIP",
            is_repeatable=True,
        ),
        Option(
            "holdout",
            "an image sequence to add to the mattes of OBJECT",
            (str, parse_path),
            "OBJECT CLIP",
            is_repeatable=True,
        ),
        *_create_setting_options(TrackSettings),
        Option("independent", "an object that may overlap the others", (str,), "NAME", is_repeatable=True),
        *EDGE_OPTIONS,
        Option(
            "object_edges",
            "edge settings in which OBJECT differs from the shot, such as edges=hair,grow=1",
            (str, parse_edge_options),
            "OBJECT SETTINGS",
            is_repeatable=True,
        ),
        FRAMES_OPTION,
        Option(
            "lock",
            "frames whose mattes must not change until they are unlocked, such as 1-20,35",
            (parse_frame_ranges,),
            "FRAMES",
            is_repeatable=True,
        ),
        Option(
            "unlock",
            "frames whose mattes may change again",
            (parse_frame_ranges,),
            "FRAMES",
            is_repeatable=True,
        ),
        Option("overwrite", "replace the results of another clip, and drop objects that have no prompt"),
        Option("retrack", "discard the stored tracks, and compute every unlocked matte again"),
        COLORSPACE_OPTION,
        DEVICE_OPTION,
        MODEL_DIRECTORY_OPTION,
        Option("offline", "never download the model"),
        CACHE_OPTION,
    ],
    "regions": [
        RESULT_DIRECTORY_OPTION,
        *REGION_OPTIONS,
        FRAMES_OPTION,
        OVERWRITE_OPTION,
        FORCE_OPTION,
        COLORSPACE_OPTION,
        CACHE_OPTION,
    ],
    "stylize": [
        RESULT_DIRECTORY_OPTION,
        _create_choice_option("style", "the rendering style", tuple(STYLES), is_required=True),
        Option(
            "preset",
            f"the initial settings; the first is the default ({PRESET_NAMES})",
            (parse_keyword,),
            "NAME",
        ),
        *STYLE_OPTIONS,
        Option("ink_layer", "also write the ink lines, as the layer STYLE_ink"),
        Option("vectors", "painterly: also write each frame's brush strokes as arrays"),
        *REGION_OPTIONS,
        FRAMES_OPTION,
        OVERWRITE_OPTION,
        FORCE_OPTION,
        COLORSPACE_OPTION,
        CACHE_OPTION,
    ],
    "export": [
        _create_choice_option("format", "the export format", tuple(FORMATS), is_required=True),
        Option(
            "out", "the output file or directory (default: in the result directory)", (parse_path,), "PATH"
        ),
        FRAMES_OPTION,
        Option("tolerance", "splines: the maximum distance from the matte's edge", (parse_float,), "PIXELS"),
    ],
    "batch": [
        Option("scheduler", "run on the Dask cluster at this address", (str,), "ADDRESS"),
        Option("jobs", "without a cluster: the number of concurrent shots", (parse_integer,), "N"),
    ],
    "download": [MODEL_DIRECTORY_OPTION],
}
