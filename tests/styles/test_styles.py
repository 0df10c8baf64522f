import cv2
import numpy as np
import pytest
from synthetic import Shot, create_texture, make_shot, read_matte
from vidseg import (
    PRESETS,
    Cartoon,
    InputError,
    MaskKey,
    Painterly,
    TrackSettings,
    open_plate,
    segment,
    stylize,
)
from vidseg.media.colour import decode_srgb
from vidseg.media.image_files import write_exr, write_indexed

parametrize_styles = pytest.mark.parametrize("style", PRESETS)


def read_layer_images(results, layer):
    with open_plate(results.root / layer) as plate:
        return [plate.read(frame).astype(int) for frame in plate.frames]


@pytest.mark.parametrize(
    ("style", "preset"), [(style, preset) for style in PRESETS for preset in PRESETS[style]]
)
def test_static_shot_does_not_flicker_and_keeps_object_colour(tmp_path, style, preset):
    shot = make_shot(frame_count=8, speed=0, pan=0, noise=2)
    results = stylize(shot.write_sequence(tmp_path / "plate"), tmp_path / "out", PRESETS[style][preset])
    images = read_layer_images(results, style)
    assert (np.abs(np.diff(images, axis=0)).max(axis=3) > 16).mean() < 0.01
    red, green, _ = images[-1][shot.labels[0] > 0].mean(axis=0)
    assert red > green + 60
    assert np.abs(images[-1] - shot.images[-1]).mean() > 4


@parametrize_styles
def test_style_is_resolution_independent(tmp_path, style):
    large_image = cv2.resize(make_shot(frame_count=1).images[0], (1920, 1280), interpolation=cv2.INTER_CUBIC)
    small_image = cv2.resize(large_image, (960, 640), interpolation=cv2.INTER_AREA)
    thumbnails = []
    for name, image in (("large", large_image), ("small", small_image)):
        results = stylize(
            Shot([image], [], []).write_sequence(tmp_path / name), tmp_path / f"{name}-out", style
        )
        stylized_image = read_layer_images(results, style)[0].astype(np.float32)
        thumbnails.append(cv2.resize(stylized_image, (480, 320), interpolation=cv2.INTER_AREA))
    assert np.abs(thumbnails[0] - thumbnails[1]).mean() < 6


def test_changing_style_reuses_region_analysis(tmp_path):
    clip, stages = make_shot(frame_count=3).write_sequence(tmp_path / "plate"), set()
    stylize(clip, tmp_path / "out", "cartoon")
    stylize(clip, tmp_path / "out", Painterly(seed=3), progress=lambda event: stages.add(event.stage))
    assert stages == {"painterly"}


def test_brush_strokes_follow_known_affine_motion(tmp_path):
    """An ellipse rotates, scales and translates over a static background."""
    rng, size = np.random.default_rng(1), (480, 360)
    background = create_texture(rng, size, (60, 110, 170))
    foreground = create_texture(rng, size, (220, 90, 50), 10)
    ellipse_mask = cv2.ellipse(np.zeros((360, 480), np.float32), (200, 180), (110, 80), 0, 0, 360, 1, -1)
    transforms = [
        cv2.getRotationMatrix2D((200, 180), 1.5 * n, 1 + 0.015 * n) + np.c_[np.zeros((2, 2)), (3 * n, n)]
        for n in range(12)
    ]
    alphas = [cv2.warpAffine(ellipse_mask, transform, size)[..., None] for transform in transforms]
    images = []
    for alpha, transform in zip(alphas, transforms, strict=True):
        composite = background + alpha * (cv2.warpAffine(foreground, transform, size) - background)
        images.append(composite.clip(0, 255).astype(np.uint8))
    clip = Shot(images, [], []).write_sequence(tmp_path / "plate")
    results = stylize(clip, tmp_path / "out", "painterly", vectors=True)
    first_strokes, last_strokes = (
        np.load(results.layer_path("painterly_strokes", frame, ".npz")) for frame in (1, 12)
    )
    # A stroke's radius is constant and unique, so it identifies the stroke in both frames.
    _, first_indices, last_indices = np.intersect1d(
        first_strokes["radii"][:, 0], last_strokes["radii"][:, 0], return_indices=True
    )
    start_points = first_strokes["points"][first_indices, 4] * size - 0.5
    end_points = last_strokes["points"][last_indices, 4] * size - 0.5
    xs, ys = start_points.astype(int).clip(0, (479, 359)).T
    is_foreground = cv2.erode(ellipse_mask, np.ones((9, 9)))[ys, xs] > 0
    is_background = np.max(alphas, axis=0)[ys, xs, 0] == 0
    expected_points = cv2.transform(start_points[None], transforms[-1])[0]
    assert is_foreground.sum() > 150
    assert np.percentile(np.hypot(*(expected_points - end_points)[is_foreground].T), 95) < 2
    assert np.percentile(np.hypot(*(start_points - end_points)[is_background].T), 90) < 2


@pytest.mark.parametrize("only", ["object_1", "Background"])
def test_only_setting_restricts_style_to_matte(tmp_path, only):
    shot = make_shot(frame_count=2)
    clip, output_directory = shot.write_sequence(tmp_path / "plate"), tmp_path / "out"
    with pytest.raises(InputError, match="segment the clip"):
        stylize(clip, output_directory, Cartoon(only=only))
    write_indexed(tmp_path / "key.png", shot.labels[0])
    masks = [MaskKey(1, tmp_path / "key.png")]
    results = segment(clip, output_directory, masks=masks, settings=TrackSettings("classic"))
    stylized_image = read_layer_images(stylize(clip, output_directory, Cartoon(only=only)), "cartoon")[1]
    difference = np.abs(stylized_image - shot.images[1]).max(axis=2)
    matte = read_matte(results.matte_path("object_1", 2))
    stylized_level = 0 if only == "Background" else 255
    assert difference[matte == 255 - stylized_level].max() == 0
    assert difference[matte == stylized_level].mean() > 5


@parametrize_styles
def test_float_source_keeps_highlights(tmp_path, style):
    shot = make_shot(frame_count=1)
    source_image = decode_srgb(shot.images[0] / np.float32(255))
    source_image[shot.labels[0] > 0] = 12
    write_exr(tmp_path / "plate.0001.exr", source_image)
    results = stylize(tmp_path / "plate.0001.exr", tmp_path / "out", style)
    with open_plate(results.layer_path(style, 1, ".exr")) as plate:
        stylized_image = plate.read_linear(1)
    assert np.median(stylized_image[shot.labels[0] > 0]) > 6
    assert np.median(stylized_image[shot.labels[0] == 0]) < 0.6
