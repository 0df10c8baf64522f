"""Selection of the reader for a clip path."""

from pathlib import Path

from ..core.errors import InputError
from .plate import Plate
from .sequence import find_sequence, is_image_path


def open_plate(clip: str | Path, colorspace: str | None = None) -> Plate:
    """Open a movie, a still, a directory of numbered images, one file of a sequence, or a `####` pattern.

    `colorspace` overrides the colour space that is detected from the files.
    """
    path = Path(clip).expanduser().absolute()
    # The readers are imported lazily: importing PyAV takes as long as tracking two frames.
    if is_image_path(path):
        from .sequence_reader import SequencePlate

        return SequencePlate(path, find_sequence(path), colorspace)
    if not path.is_file():
        raise InputError(f"{path} does not exist: check the clip's path")
    from .movie_reader import MoviePlate

    return MoviePlate(path, colorspace)
