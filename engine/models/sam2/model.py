"""SAM 2.1 inference on NumPy arrays: image encoding, memory attention, mask decoding and memory encoding."""

import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Mask, Rgb
from ...core.concurrency import memoize
from ...core.errors import InputError
from ...core.progress import Event, Progress, ignore_progress
from .. import onnx_runtime
from ..model_spec import ModelSpec
from .graph_cache import load_graphs
from .token_grid import TokenGrid, compute_frequencies

NEGATIVE_POINT, POSITIVE_POINT, BOX_START, BOX_END = range(4)  # The labels of prompt points.
CONDITIONING_AGE = 0  # The age of a prompted frame's memory. Tracked frames have ages from 1 to 6.
OMITTED_TILE_LOGIT = -12.0  # The mask logit in tiles that a grid omits.
POINTER_TIME_SCALE = 15  # A pointer's age is divided by this before its position encoding.


@dataclass(frozen=True)
class ImageFeatures:
    """The image encoder's outputs, each (tokens, channels) in the token order of `grid`."""

    grid: TokenGrid
    stride_16: Floats
    stride_8: Floats
    stride_4: Floats


class DecoderOutput(NamedTuple):
    """Four mask candidates: index 0 for an unambiguous prompt, and 1 to 3 for an ambiguous one."""

    masks: Floats  # (4, H / 4, W / 4) logits
    ious: Floats  # (4,) predicted IoUs
    pointers: Floats  # (4, 256)
    presence_logit: float  # The logit that the object is visible.

    @property
    def best_index(self) -> int:
        """The index, from 1 to 3, of the candidate with the highest predicted IoU."""
        return 1 + int(self.ious[1:].argmax())


@dataclass(frozen=True)
class Memory:
    """The encoded memory of one object in one frame."""

    values: Floats  # (N, 64)
    positions: Floats  # (N, 64) position encodings
    centres: Floats  # (N, 2) in [0, 1]
    counts: Floats  # (N,) the number of tokens that each represents: see `subsample_memory`
    pointer: Floats  # (256,)


class _PositionEncodings(NamedTuple):
    """The position encodings of a grid's tokens."""

    query: Floats  # Added to the input of memory attention.
    memory: Floats
    rotary_cos: Floats
    rotary_sin: Floats
    decoder: Floats


class Sam2Model:
    """SAM 2.1 on the fastest usable execution provider for `device`. Only the CPU uses quantized graphs."""

    def __init__(
        self,
        spec: ModelSpec,
        weights_path: Path,
        device: str = "auto",
        *,
        thread_count: int = 1,
        allow_quantization: bool = True,
        progress: Progress = ignore_progress,
    ) -> None:
        for provider in onnx_runtime.list_providers(device):
            is_quantized = allow_quantization and provider == onnx_runtime.CPU
            graphs, self._tensors = load_graphs(spec, weights_path, is_quantized, progress)
            if provider in onnx_runtime.open_session(graphs["mask_prompt"], provider, 1).get_providers():
                break
        else:
            raise InputError(
                "the device cuda has no usable NVIDIA GPU: check the driver, or use the device cpu"
            )
        progress(Event("model", note=f"{spec.name} runs on {onnx_runtime.PROVIDER_LABELS[provider]}"))
        self._sessions = {
            name: onnx_runtime.open_session(graphs.pop(name), provider, thread_count) for name in list(graphs)
        }
        # DirectML does not support concurrent calls.
        self._run_lock = threading.Lock() if provider == onnx_runtime.DIRECTML else nullcontext()
        self._get_encodings = memoize(self._compute_encodings, 6)

    def _run_graph(self, name: str, inputs: dict[str, NDArray[Any]]) -> Any:
        with self._run_lock:
            return self._sessions[name].run(None, inputs)

    def _compute_encodings(self, grid: TokenGrid) -> _PositionEncodings:
        rotary_cos, rotary_sin = grid.compute_rotary_embedding(grid.centres)
        return _PositionEncodings(
            query=0.1 * grid.compute_sine_encoding(256),
            memory=grid.compute_sine_encoding(64),
            rotary_cos=rotary_cos,
            rotary_sin=rotary_sin,
            decoder=self._compute_fourier_features(grid.centres)[None],
        )

    def _compute_fourier_features(self, points: Floats) -> Floats:
        matrix = self._tensors["prompt_encoder.shared_embedding.positional_embedding"]
        angles = 2 * math.pi * np.einsum("ij,jk->ik", 2 * points - 1, matrix)
        return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)

    def encode_image(self, image: Rgb, grid: TokenGrid) -> ImageFeatures:
        """Return the features of `image`, which must have the size `grid.size`."""
        identity = np.eye(self._tensors["vision_encoder.backbone.pos_embed"].shape[-1], dtype=np.float32)
        y_interpolation, x_interpolation = (
            cv2.resize(identity, (len(identity), 4 * token_count), interpolation=cv2.INTER_CUBIC)
            for token_count in (grid.rows, grid.columns)
        )
        inputs = {
            "picture": image[None],
            "down": y_interpolation,
            "across": x_interpolation,
            "order": grid.patch_order,
            "window": np.array([grid.tokens_per_window], np.int64),
        }
        return ImageFeatures(grid, *self._run_graph("encoder", inputs))

    def add_no_memory_embedding(self, image_features: ImageFeatures) -> Floats:
        """Return the conditioned features of a frame for which there are no memories."""
        return image_features.stride_16 + self._tensors["no_memory_embedding"][0]

    def attend_to_memory(
        self,
        image_features: ImageFeatures,
        memories: Sequence[tuple[Memory, int]],
        pointers: Sequence[tuple[Floats, int]],
    ) -> Floats:
        """Return the features conditioned on (memory, age) pairs and on (object pointer, age) pairs."""
        grid = image_features.grid
        age_encodings = self._tensors["memory_temporal_positional_encoding"][:, 0]
        memory_keys = [memory.values + memory.positions + age_encodings[age - 1] for memory, age in memories]

        # Each pointer is split into four tokens, located where the rotary embedding is the identity.
        pointer_tokens = np.concatenate([pointer for pointer, _ in pointers]).reshape(-1, 64)
        pointer_encodings = self._encode_pointer_ages([age for _, age in pointers])
        pointer_keys = pointer_tokens + pointer_encodings.repeat(4, axis=0)
        pointer_centres = np.array([[0.5 / grid.columns, 0.5 / grid.rows]] * len(pointer_tokens), np.float32)
        pointer_counts = np.ones(len(pointer_tokens), np.float32)

        centres = np.concatenate([*(memory.centres for memory, _ in memories), pointer_centres])
        counts = np.concatenate([*(memory.counts for memory, _ in memories), pointer_counts])
        key_cos, key_sin = grid.compute_rotary_embedding(centres)
        encodings = self._get_encodings(grid)
        inputs = {
            "features": image_features.stride_16 + encodings.query,
            "keys": np.concatenate([*memory_keys, pointer_keys]),
            "values": np.concatenate([*(memory.values for memory, _ in memories), pointer_tokens]),
            "weight": np.log(counts),
            "cos": encodings.rotary_cos,
            "sin": encodings.rotary_sin,
            "key_cos": key_cos,
            "key_sin": key_sin,
        }
        return self._run_graph("memory_attention", inputs)[0]

    def _encode_pointer_ages(self, ages: Sequence[int]) -> Floats:
        """Return the (len(ages), 64) temporal position encodings of object pointers."""
        scaled_ages = np.array([age / POINTER_TIME_SCALE for age in ages], np.float32)
        angles = scaled_ages[:, None] * compute_frequencies(128)
        encodings = np.concatenate([np.sin(angles), np.cos(angles)], axis=1)
        name = "temporal_positional_encoding_projection_layer"
        weight, bias = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
        return np.einsum("ij,kj->ik", encodings, weight) + bias

    def decode_masks(
        self,
        image_features: ImageFeatures,
        conditioned_features: Floats,
        points: Sequence[tuple[float, float, int]] = (),
        mask_logits: Floats | None = None,
    ) -> DecoderOutput:
        """Return mask candidates for the prompts `points` and `mask_logits`, both optional.

        Each point is (x, y, label), with x and y in [0, 1]. `mask_logits` is an earlier mask at stride 4.
        """
        grid = image_features.grid
        padding_token = self._tensors["prompt_encoder.not_a_point_embed.weight"]
        point_tokens = padding_token
        if points:
            point_array = np.array(points, np.float32)
            label_embeddings = self._tensors["prompt_encoder.point_embed.weight"][
                point_array[:, 2].astype(int)
            ]
            point_tokens = self._compute_fourier_features(point_array[:, :2]) + label_embeddings
        mask_embedding = self._tensors["prompt_encoder.no_mask_embed.weight"]
        if mask_logits is not None:
            mask_embedding = self._run_graph("mask_prompt", {"mask": mask_logits[None, None]})[0][
                grid.token_order
            ]
        inputs = {
            "features": (conditioned_features + mask_embedding)[None],
            "position": self._get_encodings(grid).decoder,
            "prompts": np.concatenate([point_tokens, padding_token])[None],
            "middle": image_features.stride_8,
            "fine": image_features.stride_4,
        }
        patch_logits, ious, pointers, presence_logit = self._run_graph("decoder", inputs)
        candidate_logits = grid.scatter_to_image(patch_logits, OMITTED_TILE_LOGIT)
        return DecoderOutput(candidate_logits, ious[0], pointers, presence_logit.item())

    def compute_object_pointer(self, image_features: ImageFeatures, mask: Mask) -> Floats:
        """Return the pointer of the object in `mask`, which must have the size of the encoded image."""
        blocks = mask.reshape(4 * image_features.grid.rows, 4, -1, 4).astype(np.float32)
        downsampled = np.einsum("iajb,ab->ij", blocks, self._tensors["mask_downsample.weight"][0, 0])
        mask_logits = downsampled + self._tensors["mask_downsample.bias"]
        output = self.decode_masks(image_features, image_features.stride_16, mask_logits=mask_logits)
        if output.presence_logit > 0:
            return output.pointers[output.best_index]
        return self._tensors["no_object_pointer"][0]

    def encode_memory(
        self, image_features: ImageFeatures, coverage: Floats, pointer: Floats | None
    ) -> Memory:
        """Return the memory of an object with `coverage` in [0, 1] for each pixel of the encoded image.

        `pointer` is None if the object is occluded.
        """
        grid = image_features.grid
        inputs = {
            "mask": (20 * coverage - 10)[None, None],
            "features": image_features.stride_16[grid.token_index_map][None],
        }
        values = self._run_graph("memory_encoder", inputs)[0][grid.token_order]
        if pointer is None:
            values += self._tensors["occlusion_spatial_embedding_parameter"]
            pointer = self._tensors["no_object_pointer"][0]
        counts = np.ones(grid.token_count, np.float32)
        return Memory(values, self._get_encodings(grid).memory, grid.centres, counts, pointer)


def subsample_memory(memory: Memory, is_dense_tile: Mask) -> Memory:
    """Return `memory` with one token instead of four for each tile where `is_dense_tile` is False."""
    is_selected = is_dense_tile.repeat(4)
    is_selected[::4] = True
    counts = np.where(is_dense_tile, 1, 4).repeat(4).astype(np.float32)
    return Memory(
        memory.values[is_selected],
        memory.positions[is_selected],
        memory.centres[is_selected],
        counts[is_selected],
        memory.pointer,
    )
