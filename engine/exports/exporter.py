"""The part of an export that all formats share: input hashes, skipping current files, threads, progress."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import NDArray

from ..core.concurrency import prefetch_map
from ..core.hashing import compute_hash
from ..core.progress import Event, Progress
from ..core.settings import EdgeSettings
from ..media.image_files import write_exr
from ..media.plate import Plate
from .destination import ALL_OBJECTS, Destination
from .format_table import FORMATS
from .matte_source import MatteSource, open_matte_source

if TYPE_CHECKING:
    from ..media.movie_writer import MovieWriter

Result = TypeVar("Result")

STAGE = "export"
MAX_CONCURRENT_PIXELS = 34_000_000  # Four 4K frames; bounds the memory on a machine with many cores.


def run_export(
    root: Path,
    format_name: str,
    output_path: str | Path | None,
    frames: range | None,
    tolerance: float | None,
    rate: Fraction | float | None,
    progress: Progress,
) -> Path:
    export_format = FORMATS[format_name]
    source = open_matte_source(root, frames, export_format.needs_plate)
    with source.plate or nullcontext():
        suffix = export_format.suffix
        if not isinstance(suffix, str):
            assert source.plate is not None
            suffix = suffix(source.plate)
        destination = Destination(source, format_name, suffix, output_path)
        if frames is None and source.frames != source.shot_frames:
            progress(Event(STAGE, note=f"only frames {source.frames[0]}-{source.frames[-1]} are segmented"))
        rate = Fraction(rate).limit_denominator(1001) if rate else source.rate
        written_path = export_format.write_files(
            Exporter(source, format_name, destination, rate, tolerance, progress)
        )
    source.check_current()  # Another run may have started a correction meanwhile.
    return written_path


class Exporter:
    """One export. A format's module passes callbacks that produce its content to a `write_*` method."""

    def __init__(
        self,
        source: MatteSource,
        format_name: str,
        destination: Destination,
        rate: Fraction,
        tolerance: float | None,
        progress: Progress,
    ) -> None:
        self.source, self.rate, self.tolerance, self.progress = source, rate, tolerance, progress
        self.object_names = [entry.name for entry in source.objects]
        self._destination, self._results = destination, source.results
        shot_edges = self._results.read_manifest().edge_settings or EdgeSettings()
        self.decontaminated_names = {
            entry.name for entry in source.objects if (entry.edges or shot_edges).keeps_coverage
        }
        self._base_hash = compute_hash(
            FORMATS[format_name].revision,
            format_name,
            source.info.fingerprint,
            rate,
            shot_edges.keeps_coverage,
        )

    @property
    def plate(self) -> Plate:
        assert self.source.plate is not None
        return self.source.plate

    def write_exr(self, path: Path, pixels: NDArray, **options: Any) -> None:
        """Write an EXR with the source's pixel aspect and windows."""
        source = self.source
        write_exr(
            path, pixels, pixel_aspect=source.pixel_aspect, rate=self.rate, windows=source.windows, **options
        )

    def write_sequences(self, names: list[str], write_image: Callable[[Path, str, int], None]) -> Path:
        """Call `write_image(path, name, frame)` for each image that is not current."""
        frames, get_path = self.source.frames, self._destination.get_frame_path
        self._destination.register_files(
            {get_path(name, frame): name for name in names for frame in frames}, is_sequence=True
        )

        def write_frame(frame: int) -> None:
            for name in names:
                path, input_hash = get_path(name, frame), self._compute_input_hash(name, [frame])
                if not self._results.is_current(path, input_hash):
                    with self._results.writing(path, input_hash) as temporary_path:
                        write_image(temporary_path, name, frame)

        with self._map_frames(write_frame) as written:
            for done, _ in enumerate(written, 1):
                self.progress(Event(STAGE, done, len(frames), frames[done - 1]))
        return self._destination.directory

    def write_movies(
        self,
        names: list[str],
        open_writer: Callable[[Path], AbstractContextManager["MovieWriter"]],
        render_frame: Callable[[str, int], NDArray],
    ) -> Path:
        """Encode `render_frame(name, frame)` for each movie that is not current."""
        frame_count = len(self.source.frames)

        def write_movie(path: Path, name: str) -> None:
            with open_writer(path) as movie, self._map_frames(partial(render_frame, name)) as images:
                for done, image in enumerate(images, names.index(name) * frame_count + 1):
                    movie.write_frame(image)
                    self.progress(Event(STAGE, done, len(names) * frame_count))

        return self.write_files(names, write_movie)

    def write_files(
        self, names: list[str], write_file: Callable[[Path, str], None], *settings: object
    ) -> Path:
        """Call `write_file(path, name)` for each whole-range file that is not current for `settings`."""
        files = {self._destination.get_file_path(name): name for name in names}
        self._destination.register_files(files, is_sequence=False)
        for path, name in files.items():
            input_hash = self._compute_input_hash(name, self.source.frames, *settings)
            if not self._results.is_current(path, input_hash):
                with self._results.writing(path, input_hash) as temporary_path:
                    write_file(temporary_path, name)
                    self.source.check_current()
        return next(iter(files)) if len(files) == 1 else self._destination.directory

    def _compute_input_hash(self, name: str, frames: Iterable[int], *settings: object) -> str:
        objects = [entry for entry in self.source.objects if name in (ALL_OBJECTS, entry.name)]
        checksums = [
            (frame, self.source.compute_checksum(entry.name, frame)) for frame in frames for entry in objects
        ]
        return compute_hash(self._base_hash, objects, checksums, settings)

    def _map_frames(self, function: Callable[[int], Result]) -> AbstractContextManager[Iterator[Result]]:
        width, height = self.source.size
        return prefetch_map(function, self.source.frames, MAX_CONCURRENT_PIXELS // (width * height))
