"""Refinement of a frame's tracked masks, and writing of its matte and label files."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from ..core.arrays import Grey, Labels
from ..core.concurrency import memoize
from ..core.errors import InputError
from ..core.hashing import FROZEN_HASH_SALT, compute_hash
from ..core.mask_logits import Constraints, FrameMasks
from ..core.settings import EdgeSettings
from ..matte.overlaps import compute_labels
from ..matte.refiner import MatteRefiner
from ..media.colour import convert_to_integer
from ..media.image_files import read_grey, read_indexed, write_grey, write_indexed
from ..storage.manifest import ShotObject
from ..storage.matte_store import MatteStore, has_content
from .matte_edits import MatteEdits
from .prompts import FramePrompts
from .unique_frames import UniqueFrames


class MatteComputer:
    """Computes the mattes of source frames. `prompts_by_frame` and `masks_by_frame` are by frame index."""

    def __init__(
        self,
        unique_frames: UniqueFrames,
        objects: Sequence[ShotObject],
        prompts_by_frame: Mapping[int, FramePrompts],
        settings: EdgeSettings,
    ) -> None:
        self.unique_frames = unique_frames
        self._objects = objects
        self._prompts_by_frame = prompts_by_frame
        self.independent_objects = frozenset(entry.index for entry in objects if entry.independent)
        prompts = (prompt for entry in prompts_by_frame.values() for prompt in entry.all_prompts)
        object_settings = {entry.index: entry.edges for entry in objects if entry.edges}
        self._refiner = MatteRefiner(
            unique_frames.read_image,
            memoize(self._get_constraints, 4),
            self.independent_objects,
            settings,
            object_settings,
            has_soft_bands=any(prompt.is_soft_edge for prompt in prompts),
        )
        self._input_hash = compute_hash(
            settings,
            FROZEN_HASH_SALT,
            [(entry.index, entry.independent) for entry in objects],
            *object_settings.items(),
        )

    def get_required_indices(self, source_frame: int) -> range:
        """Return the frame indices whose masks the mattes of `source_frame` depend on."""
        frame_index, radius = self.unique_frames.get_index(source_frame), self._refiner.temporal_radius
        frame_count = len(self.unique_frames.indices)
        return range(max(0, frame_index - radius), min(frame_count, frame_index + radius + 1))

    def compute_input_hash(
        self, source_frame: int, get_masks_hash: Callable[[int], str | None]
    ) -> str | None:
        """Return the hash of the mattes' inputs, or None if `get_masks_hash` lacks a required index."""
        frame_indices = self.get_required_indices(source_frame)
        mask_hashes = [get_masks_hash(frame_index) for frame_index in frame_indices]
        if not all(mask_hashes):
            return None
        keyframes = [keyframe for keyframe in map(self._find_keyframe, frame_indices) if keyframe]
        alpha_keys = [
            (prompt.input_hash, prompt.packed_alpha)
            for keyframe in keyframes
            for prompt in keyframe.prompts
            if prompt.packed_alpha
        ]
        edits = self._find_edits(source_frame)
        prompt_hashes = [keyframe.input_hash for keyframe in keyframes]
        edit_hashes = edits.list_hashes() if edits else []
        return compute_hash(self._input_hash, mask_hashes, prompt_hashes, *alpha_keys, *edit_hashes)

    def compute_mattes(self, source_frame: int, masks_by_frame: Mapping[int, FrameMasks]) -> dict[int, Grey]:
        """Return every object's uint16 matte by object index. An absent object has an empty matte."""
        mattes = self._refiner.compute_mattes(
            self.unique_frames.get_index(source_frame), masks_by_frame, np.uint16
        )
        empty_matte = np.zeros((self.unique_frames.height, self.unique_frames.width), np.uint16)
        mattes = {entry.index: mattes.get(entry.index, empty_matte) for entry in self._objects}
        edits = self._find_edits(source_frame)
        return edits.apply_to(mattes) if edits else mattes

    def _find_keyframe(self, frame_index: int) -> FramePrompts | None:
        frame_prompts = self._prompts_by_frame.get(frame_index)
        return frame_prompts if frame_prompts and frame_prompts.is_keyframe else None

    def _find_edits(self, source_frame: int) -> MatteEdits | None:
        frame_prompts = self._prompts_by_frame.get(self.unique_frames.get_index(source_frame))
        return MatteEdits(frame_prompts, source_frame) if frame_prompts else None

    def _get_constraints(self, frame_index: int) -> Constraints | None:
        keyframe = self._find_keyframe(frame_index)
        return keyframe.get_constraints() if keyframe else None


class MatteWriter:
    """Writes the files of source frames for the objects of `store`."""

    def __init__(self, computer: MatteComputer, store: MatteStore) -> None:
        self.computer = computer
        self._store = store
        self._results = store.results

    def compute_frame_hash(
        self, source_frame: int, get_masks_hash: Callable[[int], str | None]
    ) -> str | None:
        """Return the input hash of the frame's files, or None if `get_masks_hash` lacks a required index."""
        input_hash = self.computer.compute_input_hash(source_frame, get_masks_hash)
        generation = self._store.state.generation
        return compute_hash(input_hash, generation) if input_hash and generation else input_hash

    def is_current(self, source_frame: int, input_hash: str | None) -> bool:
        paths = [self._results.matte_path(entry.name, source_frame) for entry in self._store.objects]
        paths.append(self._results.labels_path(source_frame))
        return input_hash is not None and all(self._results.is_current(path, input_hash) for path in paths)

    def write_frame(
        self, source_frame: int, masks_by_frame: Mapping[int, FrameMasks], input_hash: str
    ) -> int:
        """Write the frame's files that are neither current nor locked, and return `source_frame`."""
        locked_mattes = self.read_locked_mattes(source_frame)
        mattes = self.computer.compute_mattes(source_frame, masks_by_frame) | locked_mattes
        pixel_aspect = self.computer.unique_frames.plate.pixel_aspect
        for entry in self._store.objects:
            write = partial(write_grey, grey=mattes[entry.index], pixel_aspect=pixel_aspect)
            self._store.write_matte(entry.name, source_frame, input_hash, write)
        if locked_mattes or not self._results.is_current(self._results.labels_path(source_frame), input_hash):
            labels = compute_labels(mattes, self.computer.independent_objects)
            self._write_labels(source_frame, labels, "" if locked_mattes else input_hash)
        return source_frame

    def repair_labels(self, source_frame: int) -> int | None:
        """Make the labels match the frame's stored mattes. Return `source_frame` if they were written."""
        path = self._results.labels_path(source_frame)
        if source_frame not in self._store.state.locked and has_content(path):
            return None
        # Locked mattes can be painted, and their objects can be renumbered.
        mattes = {entry.index: self._read_matte(entry.name, source_frame) for entry in self._store.objects}
        labels = compute_labels(mattes, self.computer.independent_objects)
        with suppress(InputError, FileNotFoundError):
            if np.array_equal(read_indexed(path), labels):
                return None
        self._write_labels(source_frame, labels, "")
        return source_frame

    def read_locked_mattes(self, source_frame: int) -> dict[int, Grey]:
        """Return the frame's locked mattes by object index. Raise InputError if one cannot be used."""
        return {
            entry.index: self._read_matte(entry.name, source_frame)
            for entry in self._store.objects
            if self._store.is_locked(entry.name, source_frame)
        }

    def _read_matte(self, name: str, source_frame: int) -> Grey:
        path = self._results.matte_path(name, source_frame)
        matte, (width, height) = read_grey(path), self.computer.unique_frames.box.size
        if matte.shape[::-1] != (width, height):
            raise InputError(
                f"the locked matte {path} is {matte.shape[1]}x{matte.shape[0]}, "
                f"but the clip is {width}x{height}: unlock frame {source_frame}"
            )
        return convert_to_integer(matte, np.uint16)

    def _write_labels(self, source_frame: int, labels: Labels, input_hash: str) -> None:
        with self._results.writing(self._results.labels_path(source_frame), input_hash) as temporary_path:
            write_indexed(temporary_path, labels)
