"""Export of mattes to the formats that compositors use. Importing this package loads no dependency."""

from fractions import Fraction
from os import PathLike
from pathlib import Path

from ..core.progress import Progress, ignore_progress
from ..core.setting_spec import check_choice, check_range
from .format_table import FORMATS


def export(
    folder: str | PathLike[str],
    format: str,
    *,
    out: str | Path | None = None,
    frames: range | None = None,
    tolerance: float | None = None,
    rate: Fraction | float | None = None,
    progress: Progress = ignore_progress,
) -> Path:
    """Write the mattes of the result directory `folder` as `format`, and return the path written.

    `out` is a directory, or a file name with the format's suffix. `frames` defaults to all segmented frames.
    `tolerance` is for splines, in pixels. `rate` overrides the clip's frame rate in movies. Files that are
    already current are skipped.
    """
    check_choice("format", format, FORMATS)
    if rate is not None:
        check_range("the frame rate", float(rate), 1, 1000)
    from .exporter import run_export

    return run_export(Path(folder), format, out, frames, tolerance, rate, progress)
