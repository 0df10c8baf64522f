"""Small seeded shots with ground truth.

shot = make_shot(frames=12, objects=2)         # shot.images[i], shot.labels[i], shot.alphas[i]
clip = shot.write_sequence(tmp_path / "plate", first_frame=1001)       # a directory of plate.1001.png ...
clip = shot.write_movie(tmp_path / "plate.mp4")
points = shot.get_stroke_points(index=0, label=1)         # a line inside object 1, from 0 to 1 on each axis
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

COLOURS = [(225, 70, 50), (245, 205, 60), (190, 80, 215), (240, 240, 240)]


@dataclass
class Shot:
    images: list  # (H, W, 3) uint8
    labels: list  # (H, W) uint8: 0 is background, objects count from 1
    alphas: list  # (objects, H, W) float32: each object's visible coverage

    def write_sequence(self, directory, first_frame=1, suffix=".png", name="plate"):
        directory = Path(directory)
        directory.mkdir(parents=True, exist_ok=True)
        for frame, image in enumerate(self.images, first_frame):
            encoded = cv2.imencode(suffix, image[..., ::-1])[1]
            (directory / f"{name}.{frame:04d}{suffix}").write_bytes(encoded.tobytes())
        return directory

    def write_movie(self, path, rate=24):
        from vidseg.media.movie_writer import open_h264_writer

        height, width = self.labels[0].shape
        with open_h264_writer(Path(path), (width, height), rate, quality=12) as movie:
            for image in self.images:
                movie.write_frame(image)
        return Path(path)

    def get_stroke_points(self, index=0, label=1):
        """Return a horizontal line through the innermost point of `label` (0 is the background)."""
        height, width = self.labels[index].shape
        inside = np.pad(self.labels[index] == label, 1).astype(np.uint8)
        distances = cv2.distanceTransform(inside, cv2.DIST_L2, 5)[1:-1, 1:-1]
        y, x = np.unravel_index(distances.argmax(), distances.shape)
        offsets = np.linspace(-0.7, 0.7, 5) * distances.max()
        return tuple((float(x + 0.5 + step) / width, float(y + 0.5) / height) for step in offsets)


def create_texture(rng, size, colour, contrast=22.0, grain_sigma=2.0):
    """Return (H, W, 3) float32 blurred noise around `colour`, with enough detail for optical flow."""
    width, height = size
    noise = sum(
        cv2.GaussianBlur(rng.standard_normal((height, width), np.float32), (0, 0), sigma) * sigma
        for sigma in (grain_sigma, 3 * grain_sigma)
    )
    return np.float32(colour) + (noise / noise.std() * contrast)[..., None]


def make_shot(
    frame_count=12,
    size=(192, 128),
    object_count=1,
    *,
    seed=0,
    speed=2.0,
    pan=1.0,
    hidden_indices=(),
    noise=1.0,
):
    """Return textured ellipses that oscillate horizontally, each in its own row, over a panning background.

    `speed` and `pan` are in pixels per frame. The first object is absent at the frame indices in `hidden`.
    """
    rng = np.random.default_rng(seed)
    width, height = size
    base_texture = create_texture(rng, size, (70, 120, 110))
    hue_variation = create_texture(rng, size, (0, 0, 0), 14, 6) * (1, 0.2, -1)
    background = (base_texture + hue_variation).astype(np.float32)
    textures = [
        create_texture(rng, size, COLOURS[object_index % len(COLOURS)], 12)
        for object_index in range(object_count)
    ]
    radius_x, radius_y = width * 0.13, min(height * 0.22, height * 0.4 / object_count)
    ys, xs = np.mgrid[:height, :width].astype(np.float32)
    shot = Shot([], [], [])
    for frame_index in range(frame_count):
        image = _translate_image(background, -pan * frame_index)
        alphas = np.zeros((object_count, height, width), np.float32)
        for object_index, texture in enumerate(textures):
            if object_index == 0 and frame_index in hidden_indices:
                continue
            amplitude = width * 0.25
            offset = (-1) ** object_index * amplitude * float(np.sin(speed * frame_index / amplitude - 0.8))
            dx, dy = xs - width / 2 - offset, ys - height * (object_index + 0.5) / object_count
            normalized_radius = np.hypot(dx / radius_x, dy / radius_y) + 1e-6
            radius_gradient = np.hypot(dx / radius_x**2, dy / radius_y**2) / normalized_radius + 1e-6
            alphas[object_index] = np.clip(0.5 + (1 - normalized_radius) / radius_gradient, 0, 1)
            image += alphas[object_index][..., None] * (_translate_image(texture, offset) - image)
        image += noise * rng.standard_normal(image.shape, np.float32)
        shot.images.append(np.clip(image + 0.5, 0, 255).astype(np.uint8))
        shot.labels.append(np.where(alphas.max(0) > 0.5, alphas.argmax(0) + 1, 0).astype(np.uint8))
        shot.alphas.append(alphas)
    return shot


def _translate_image(image, dx):
    transform = np.float32([[1, 0, dx], [0, 1, 0]])
    return cv2.warpAffine(image, transform, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def read_matte(path):
    """Return the 8- or 16-bit matte `path` rounded to uint8, as a preview is."""
    from vidseg.media.colour import convert_to_integer
    from vidseg.media.image_files import read_grey

    return convert_to_integer(read_grey(path), np.uint8)


def compute_iou(first, second):
    """Return the intersection over union of two boolean masks, or 1 if both are empty."""
    union = np.logical_or(first, second).sum()
    return float(np.logical_and(first, second).sum() / union) if union else 1.0
