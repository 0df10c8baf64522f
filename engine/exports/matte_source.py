"""Read access to the mattes of a result directory, restricted to finished and current frames."""

import zlib
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from ..core.arrays import Grey
from ..core.errors import InputError
from ..core.frame_ranges import format_frames
from ..core.progress import Progress
from ..media.colour import convert_to_integer
from ..media.image_decoders import PixelWindow
from ..media.image_files import decode_grey
from ..media.plate import Plate
from ..media.sequence_reader import SequencePlate
from ..media.source_info import open_source
from ..splines.shapes import Shapes
from ..storage.manifest import ShotObject, SourceInfo
from ..storage.matte_renaming import has_unfinished_rename
from ..storage.result_directory import ShotFolder
from ..tracking.staleness import SegmentationInputs, find_change, find_stale_frames

SEGMENT_AGAIN_HINT = "run segment again first"


@dataclass(frozen=True)
class MatteSource:
    """The mattes of `objects` over `frames`. `has_all_frames` is True if that is the whole segmented range.

    `plate` is None if the clip cannot be opened and the format does not need it.
    """

    results: ShotFolder
    objects: list[ShotObject]
    frames: range
    has_all_frames: bool
    info: SourceInfo
    plate: Plate | None

    @property
    def size(self) -> tuple[int, int]:
        return self.info.size

    @property
    def shot_frames(self) -> range:
        return self.info.frames

    @property
    def pixel_aspect(self) -> Fraction:
        if self.plate:
            return self.plate.pixel_aspect
        return self.info.pixel_aspect

    @property
    def rate(self) -> Fraction:
        return self.plate.rate if self.plate else self.info.rate

    @property
    def windows(self) -> tuple[PixelWindow, PixelWindow] | None:
        """The data and display windows of an EXR source, so that exports align with it exactly."""
        return (
            (self.plate.window, self.plate.display_window) if isinstance(self.plate, SequencePlate) else None
        )

    def read_matte(self, name: str, frame: int) -> Grey:
        """Return the (H, W) uint8 or uint16 matte of object `name` on source frame `frame`."""
        path = self.results.matte_path(name, frame)
        matte = decode_grey(_read_matte_bytes(path), path)
        if matte.shape[::-1] != self.size:
            raise InputError(
                f"{path} does not have the clip's size, {self.size[0]}x{self.size[1]}: {SEGMENT_AGAIN_HINT}"
            )
        return matte

    def fit_shapes(self, name: str, tolerance: float | None, progress: Progress) -> Shapes:
        from ..splines.fitting import fit_shapes

        def read_8_bit_matte(frame: int) -> Grey:
            return convert_to_integer(self.read_matte(name, frame), np.uint8)

        return fit_shapes(name, read_8_bit_matte, self.frames, self.plate, tolerance, progress)

    def compute_checksum(self, name: str, frame: int) -> int:
        return zlib.crc32(_read_matte_bytes(self.results.matte_path(name, frame)))

    def check_current(self) -> None:
        """Raise InputError if any of `frames` is stale or not segmented."""
        manifest, root = self.results.read_manifest(), self.results.root
        fingerprint = self.plate.fingerprint if self.plate else self.info.fingerprint
        change = find_change(manifest, SegmentationInputs(fingerprint))
        stale_reason = f"stale, because {self.info.path} has changed" if change else "unfinished or stale"
        for frames, reason in (
            (find_stale_frames(manifest, change).intersection(self.frames), stale_reason),
            (frozenset(self.frames) - manifest.segmentation.solved, "not segmented"),
            (self.frames if has_unfinished_rename(self.results) else (), "partly renamed"),
        ):
            if frames:
                raise InputError(
                    f"the mattes of {format_frames(frames)} in {root} are {reason}: {SEGMENT_AGAIN_HINT}"
                )


def open_matte_source(root: Path, frames: range | None, needs_plate: bool) -> MatteSource:
    results = ShotFolder(root)
    clip, colorspace = results.source()
    manifest = results.read_manifest()
    info, segmentation = manifest.source, manifest.segmentation
    assert info
    first, last = info.frames[0], info.frames[-1]
    tracked_frames = [frame for frame in segmentation.tracked if frame in info.frames]
    if not tracked_frames or not results.objects():
        raise InputError(f"{results.root} contains no mattes: run segment first")
    tracked_range = range(min(tracked_frames), max(tracked_frames) + 1)
    if frames is not None and not (frames and first <= frames[0] and frames[-1] <= last and frames.step == 1):
        raise InputError(f"the shot in {results.root} has frames {first}-{last}: use a range within them")
    try:
        plate = open_source(clip, results, colorspace)
    except InputError:
        if needs_plate:
            raise
        plate = None
    source = MatteSource(
        results, results.objects(), frames or tracked_range, frames in (None, tracked_range), info, plate
    )
    try:
        source.check_current()
    except BaseException:
        if plate:
            plate.close()
        raise
    return source


def _read_matte_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"the matte {path} is missing: {SEGMENT_AGAIN_HINT}") from None
