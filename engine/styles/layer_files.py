"""The paths, input hashes and source of a stylized layer. Standard library only, so Blender imports it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from ..core.documents import format_value
from ..core.errors import InputError
from ..core.hashing import FROZEN_HASH_SALT, compute_hash
from ..core.strokes import BACKGROUND, normalize_object_name
from ..regions.inputs import RegionInputs
from ..storage.atomic_write import write_atomically
from ..storage.file_versions import read_checksum
from ..storage.manifest import SourceInfo
from ..storage.result_directory import ShotFolder
from .settings import StyleSettings, get_ids_layer, get_ink_layer, get_strokes_layer


class Output(Enum):
    """The kinds of file that a frame can have."""

    PNG_IMAGE = auto()
    EXR_IMAGE = auto()
    INK = auto()
    IDS = auto()
    VECTORS = auto()
    SOURCE = auto()  # The unstylized frame in the plate's window, if the source's data window varies.


@dataclass(frozen=True)
class LayerSource:
    """The plate of a layer's last run, which lets a host check and display the layer without decoding it.

    `requested_colorspace` is the caller's name for the plate's colour space, which can be an alias.
    `png_colorspace` is the encoding of the layer's PNG images.
    """

    source: SourceInfo
    requested_colorspace: str | None
    png_colorspace: str

    @classmethod
    def read_from(cls, results: ShotFolder, layer: str) -> "LayerSource":
        """Return the record of `layer`. The first release stored none, so the default is the manifest's."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(cls._get_path(results, layer).read_bytes())
            return cls(SourceInfo.from_json(stored["source"]), stored["colorspace"], stored["png_colorspace"])
        if source := results.read_manifest().source:
            return cls(source, source.colorspace, "sRGB")
        raise InputError(f"{results.root} contains no results: restore it, or bake again")

    def write_to(self, results: ShotFolder, layer: str) -> None:
        stored = {
            "source": self.source.to_json(),
            "colorspace": self.requested_colorspace,
            "png_colorspace": self.png_colorspace,
        }
        path = self._get_path(results, layer)
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(stored))

    @staticmethod
    def _get_path(results: ShotFolder, layer: str) -> Path:
        return results.work_path("layers", f"{layer}.json")


class LayerFiles:
    """The files of `frames` in `layer`. Raise InputError if a matte that `settings` needs is not current."""

    def __init__(self, inputs: RegionInputs, settings: StyleSettings, layer: str, frames: range) -> None:
        self.results = inputs.results
        self.settings = settings
        self.layer = layer
        self._matte_names = _resolve_matte_names(inputs, settings.only, frames) if settings.only else []

    def get_path(self, output: Output, frame: int) -> Path:
        return get_output_path(self.results, self.layer, output, frame)

    def get_matte_paths(self, frame: int) -> list[Path]:
        return [self.results.matte_path(name, frame) for name in self._matte_names]

    def compute_input_hash(self, regions_key: str, frame: int) -> str:
        """Return the hash of the inputs of `frame`. `regions_key` identifies its region ids."""
        checksums = list(map(read_checksum, self.get_matte_paths(frame)))
        return compute_hash(compute_state_hash(regions_key, self.settings), checksums)


def get_output_path(results: ShotFolder, layer: str, output: Output, frame: int) -> Path:
    name, suffix = {
        Output.PNG_IMAGE: (layer, ".png"),
        Output.EXR_IMAGE: (layer, ".exr"),
        Output.INK: (get_ink_layer(layer), ".png"),
        Output.IDS: (get_ids_layer(layer), ".png"),
        Output.VECTORS: (get_strokes_layer(layer), ".npz"),
        Output.SOURCE: (f"{layer}_source", ".exr"),
    }[output]
    return results.layer_path(name, frame, suffix)


def find_image_output(results: ShotFolder, layer: str, frame: int) -> Output:
    """Return the kind of the stored image of `frame`."""
    has_exr = get_output_path(results, layer, Output.EXR_IMAGE, frame).exists()
    return Output.EXR_IMAGE if has_exr else Output.PNG_IMAGE


def find_stored_range(results: ShotFolder, layer: str, output: Output, frames: range) -> range:
    """Return `frames`, extended in both directions for as long as the files of `output` exist."""
    first, last = frames[0], frames[-1]
    while get_output_path(results, layer, output, first - 1).exists():
        first -= 1
    while get_output_path(results, layer, output, last + 1).exists():
        last += 1
    return range(first, last + 1)


def compute_state_hash(regions_key: str, settings: StyleSettings) -> str:
    return compute_hash(FROZEN_HASH_SALT, regions_key, settings)


def _resolve_matte_names(inputs: RegionInputs, only: str, frames: range) -> list[str]:
    """Return the objects whose mattes the setting `only` needs: one, or all for the background."""
    requested_name = normalize_object_name(only)
    manifest, root = inputs.results.read_manifest(), inputs.results.root
    object_names = [entry.name for entry in manifest.objects]
    if object_names and requested_name not in object_names and requested_name.lower() != BACKGROUND:
        raise InputError(
            f"{root} has no object {format_value(requested_name)}: use one of {format_value(object_names)}"
        )
    if not inputs.has_objects or not manifest.segmentation.solved.issuperset(frames):
        raise InputError(
            f"the mattes of {format_value(requested_name)} in {root} are missing or stale: "
            "segment the clip into that directory first"
        )
    return [requested_name] if requested_name in object_names else object_names
