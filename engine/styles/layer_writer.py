"""Rendering of a frame's states to the files of a stylized layer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.strokes import BACKGROUND
from ..media.colour import SRGB, convert_to_float, convert_to_integer
from ..media.image_decoders import PixelWindow
from ..media.image_files import read_grey, write_exr, write_grey, write_rgb
from ..media.plate import Plate
from ..media.sequence_reader import SequencePlate
from ..regions.analysis import RegionAnalyser
from ..storage.disk_cache import Arrays
from .fields import blend_images, blur_image
from .ink import render_ink
from .layer_files import LayerFiles, Output
from .render_context import RenderContext
from .settings import StyleSettings
from .state_sequence import WeightedState, load_renderer, render_image

REPLACED_DIRECTORY_NAME = "replaced"
LINEAR_INTEROP_ID = "lin_rec709_scene"  # Tags EXR frames as linear Rec.709 in any OCIO configuration.


class LayerWriter:
    """Writes each frame's stylized image and its `extra_outputs`.

    EXR images have the windows of their source frames or, with `use_plate_window`, cover exactly the plate.
    """

    def __init__(
        self,
        analyser: RegionAnalyser,
        files: LayerFiles,
        extra_outputs: Sequence[Output],
        use_plate_window: bool,
    ) -> None:
        self._analyser = analyser
        self._files = files
        self._results = files.results
        self._settings = files.settings
        self._plate = plate = analyser.motion_cache.plate
        self._use_plate_window = use_plate_window
        self._outputs = [Output.EXR_IMAGE if plate.is_float else Output.PNG_IMAGE, *extra_outputs]
        if use_plate_window and _has_varying_data_window(plate):
            self._outputs.append(Output.SOURCE)
        self.png_colorspace = plate.colorspace if plate.space.is_display_referred else SRGB

    def claim_files(self, frames: range) -> None:
        """Raise InputError if a file of `frames` is unmanaged. A forced run moves such files instead."""
        for path in (self._files.get_path(output, frame) for frame in frames for output in self._outputs):
            try:
                self._results.check_writable([path])
            except InputError:
                if not self._analyser.force:
                    raise
                path.rename(self._replaced_directory / path.name)

    def remove_out_of_range_frames(self) -> None:
        for directory in {self._files.get_path(output, 0).parent for output in Output}:
            self._results.remove_frames_beyond(self._plate.frames, directory)

    def remove_outdated_files(self, frame: int, input_hash: str) -> None:
        """Delete the files of `frame` that this run does not write, unless they match `input_hash`."""
        for output in Output:
            if output not in self._outputs and not self._is_reusable(output, frame, input_hash):
                self._results.remove(self._files.get_path(output, frame))

    def find_pending_outputs(self, frame: int, input_hash: str) -> list[Output]:
        return [output for output in self._outputs if not self._is_reusable(output, frame, input_hash)]

    def write_outputs(
        self, frame: int, outputs: Sequence[Output], states: Sequence[WeightedState], input_hash: str
    ) -> None:
        contexts = [RenderContext(state, self._analyser.motion_cache.plate_size) for state, _ in states]
        matte = self._read_style_matte(frame)

        def render_weighted(render: Callable[[RenderContext, StyleSettings], Floats]) -> Floats:
            image, *target_images = (render(context, self._settings) for context in contexts)
            return image + states[1].weight * (target_images[0] - image) if target_images else image

        for output in outputs:
            with self._results.writing(self._files.get_path(output, frame), input_hash) as path:
                if output is Output.INK:
                    ink = render_weighted(render_ink)
                    write_grey(path, convert_to_integer(ink if matte is None else ink * matte, np.uint8))
                elif output is Output.IDS:
                    state = max(states, key=lambda weighted: weighted.weight).state
                    ids = state["ids"].take(state["regions"]).astype(np.uint16)
                    write_grey(path, self._analyser.upsample_ids(ids, frame))
                elif output is Output.VECTORS:
                    vectors = _select_strokes_in_matte(_export_vectors(states, self._settings), matte)
                    np.savez(path, allow_pickle=False, **vectors)
                elif output is Output.SOURCE:
                    self._write_exr(path, frame, self._plate.read_linear(frame), self._read_alpha(frame))
                else:
                    self._write_image(path, frame, render_weighted(render_image), matte)

    @cached_property
    def _replaced_directory(self) -> Path:
        """A new directory, so that no file of an earlier forced run is replaced."""
        candidates = (self._results.root / REPLACED_DIRECTORY_NAME / str(number) for number in count(1))
        directory = next(candidate for candidate in candidates if not candidate.exists())
        directory.mkdir(parents=True)
        return directory

    def _is_reusable(self, output: Output, frame: int, input_hash: str) -> bool:
        path = self._files.get_path(output, frame)
        return not self._analyser.force and self._results.is_current(path, input_hash)

    def _write_image(self, path: Path, frame: int, image: Floats, matte: Floats | None) -> None:
        """Composite `image` over the source by `matte`, and write it with the source's alpha channel."""
        plate, alpha = self._plate, self._read_alpha(frame)
        if plate.is_float:
            source = plate.read_linear(frame)
            # Restore the highlights above the display's white point by scaling the stylized colour.
            gain = np.maximum(source.max(axis=2) / np.float32(plate.display_transform.white_point), 1)
            gain = np.maximum(gain, blur_image(gain, 1))
            image = plate.display_transform.convert_to_linear(image) * gain[..., None]
            if matte is not None:
                image = blend_images(source, image.astype(np.float32), matte)
            self._write_exr(path, frame, image if alpha is None else image * (alpha > 0), alpha)
            return
        if matte is not None:
            image = blend_images(convert_to_float(plate.read(frame)), image, matte)
        if alpha is not None and alpha.min() < 1:
            image = np.dstack([image / np.maximum(alpha, 1 / 255), alpha])
        pixels = convert_to_integer(image, np.uint8)
        write_rgb(path, pixels, pixel_aspect=plate.pixel_aspect, colorspace=self.png_colorspace)

    def _write_exr(self, path: Path, frame: int, image: Floats, alpha: Floats | None) -> None:
        """Write the linear `image`, which covers the plate, with the `alpha` channel if there is one."""
        plate, windows = self._plate, None
        image = np.minimum(image if alpha is None else np.dstack([image, alpha]), np.finfo(np.float16).max)
        if isinstance(plate, SequencePlate) and not self._use_plate_window:
            windows = plate.read_data_window(frame), plate.display_window
            image = _resample_to_window(image, plate.window, windows[0])
        attributes = {"colorInteropID": LINEAR_INTEROP_ID}
        write_exr(
            path,
            image,
            pixel_aspect=plate.pixel_aspect,
            rate=plate.rate,
            windows=windows,
            attributes=attributes,
        )

    def _read_alpha(self, frame: int) -> Floats | None:
        if self._plate.may_have_alpha and (stored_image := self._plate.read_stored(frame)).shape[2] == 4:
            return convert_to_float(stored_image[..., 3:])
        return None

    def _read_style_matte(self, frame: int) -> Floats | None:
        """Return the stylized fraction of each pixel, or None if the whole image is stylized."""
        paths = self._files.get_matte_paths(frame)
        if not paths:
            return None
        coverage = np.minimum(sum(convert_to_float(read_grey(path)) for path in paths), 1)
        return 1 - coverage if self._settings.only.strip().lower() == BACKGROUND else coverage


def _has_varying_data_window(plate: Plate) -> bool:
    if not (plate.is_float and isinstance(plate, SequencePlate)):
        return False
    for frame in plate.frames:
        with suppress(InputError):  # A corrupt frame is reported when it is requested.
            if plate.read_data_window(frame) != plate.window:
                return True
    return False


def _resample_to_window(image: Floats, image_window: PixelWindow, window: PixelWindow) -> Floats:
    """Return the pixels of `image` in `window`. Outside `image_window`, the border pixels repeat."""
    if window == image_window:
        return image
    rows = np.arange(window.height) + window.y - image_window.y
    columns = np.arange(window.width) + window.x - image_window.x
    return image.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def _export_vectors(states: Sequence[WeightedState], settings: StyleSettings) -> Arrays:
    """Return the brush strokes of all `states`. In a dissolve, one set or the other is always opaque."""
    export_vectors = load_renderer(settings).export_vectors
    assert export_vectors
    stroke_sets = [export_vectors(state, settings) for state, _ in states]
    for strokes, (_, weight) in zip(stroke_sets, states, strict=True):
        strokes["opacities"] = strokes["opacities"] * min(1.0, 2 * weight)
    return {key: np.concatenate([strokes[key] for strokes in stroke_sets]) for key in stroke_sets[0]}


def _select_strokes_in_matte(vectors: Arrays, matte: Floats | None) -> Arrays:
    """Return the exported brush strokes whose centres lie where `matte` exceeds 0.5."""
    if matte is None:
        return vectors
    centres = vectors["points"].mean(axis=1) * matte.shape[::-1]
    xs, ys = centres.astype(int).clip(0, np.subtract(matte.shape[::-1], 1)).T
    return {key: array[matte[ys, xs] > 0.5] for key, array in vectors.items()}
