"""Sequence detection, and reading clips in each supported file format."""

import os
import re
import sys
from fractions import Fraction

import cv2
import numpy as np
import OpenImageIO as oiio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media.sample_files import create_image, write_image
from PIL import Image
from synthetic import compute_iou, make_shot
from vidseg import InputError, Stroke, TrackSettings, export, open_plate, segment
from vidseg.media.colour import decode_srgb
from vidseg.media.image_files import read_indexed, write_exr, write_rgb
from vidseg.media.sequence import find_sequence

SHOT = make_shot(frame_count=3)
CLASSIC_SETTINGS = TrackSettings("classic")


def create_empty_files(directory, *names):
    for name in names:
        (directory / name).touch()


@given(
    prefix=st.sampled_from(["", "plate.", "sh010_v003_", "é 片 2-"]),
    first_frame=st.integers(0, 1200),
    frame_count=st.integers(2, 12),
    digit_count=st.integers(1, 6),
    suffix=st.sampled_from([".png", ".JPG", ".exr", ".dpx"]),
)
def test_find_sequence_accepts_any_numbering_and_ignores_unrelated_files(
    tmp_path_factory, prefix, first_frame, frame_count, digit_count, suffix
):
    directory, frames = tmp_path_factory.mktemp("plate"), range(first_frame, first_frame + frame_count)
    names = [f"{prefix}{frame:0{digit_count}d}{suffix}" for frame in frames]
    create_empty_files(directory, *names, ".DS_Store", f"._{names[0]}", "Thumbs.db", "notes.txt")
    for clip in (directory, directory / names[-1], directory / f"{prefix}{'#' * digit_count}{suffix}"):
        sequence = find_sequence(clip)
        assert (sequence.frames, list(sequence.file_names)) == (frames, names)


@pytest.mark.parametrize(
    ("template", "frames"),
    [
        ("plate.{:04d}.png", range(-8, -2)),
        ("plate_{:d}.png", range(-11, 3)),
        ("{:04d}.png", range(-2, 2)),
        ("plate{:04d}.png", range(-2, 2)),
        ("plate-{:04d}.png", range(-2, 2)),
        ("plate-{:04d}.png", range(3, 6)),
        ("plate_-{:04d}.png", range(3)),
    ],
)
def test_find_sequence_distinguishes_minus_sign_from_separator(tmp_path, template, frames):
    names = [template.format(frame) for frame in frames]
    create_empty_files(tmp_path, *names)
    pattern = re.sub("{.*}", "####", template)
    for clip in (tmp_path, tmp_path / names[0], tmp_path / names[-1], tmp_path / pattern):
        sequence = find_sequence(clip)
        assert (sequence.frames, list(sequence.file_names)) == (frames, names)


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["a.1.png", "a.2.png", "b.1.png", "b.2.png"], r"a\..*b\."),
        (["a.0001.png", "a.0002.png", "a.0004.png"], "missing frame 3"),
    ],
)
def test_find_sequence_reports_multiple_sequences_and_missing_frames(tmp_path, names, expected_message):
    create_empty_files(tmp_path, *names)
    with pytest.raises(InputError, match=expected_message):
        find_sequence(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "dtype_name", "channel_count"),
    [
        (".png", "uint8", 1),
        (".png", "uint16", 4),
        (".tif", "uint16", 3),
        (".dpx", "uint16", 3),
        (".tga", "uint8", 4),
    ],
)
def test_image_format_is_read_within_one_level(tmp_path, suffix, dtype_name, channel_count):
    image = SHOT.images[0][..., :channel_count]
    opaque_alpha = np.full((128, 192), 255)
    pixels = (np.dstack([image, opaque_alpha]) if channel_count == 4 else image) / np.float32(255)
    assert oiio.ImageBuf(pixels.astype(np.float32)).write(str(tmp_path / f"é 片.0007{suffix}"), dtype_name)
    with open_plate(tmp_path, "sRGB") as plate:
        assert plate.frames == range(7, 8)
        assert np.abs(plate.read(7).astype(int) - image).max() <= 1


def test_linear_exr_with_nans_is_segmented_and_exported_without_clipping(tmp_path):
    for frame, image in enumerate(SHOT.images, 1001):
        linear = 0.01 + 4 * decode_srgb(image / np.float32(255))
        linear[3, 5] = np.nan
        write_exr(tmp_path / f"plate.{frame}.exr", linear)
    strokes = [Stroke(1001, "0", SHOT.get_stroke_points())]
    results = segment(tmp_path / "plate.####.exr", tmp_path / "out é", strokes, settings=CLASSIC_SETTINGS)
    assert compute_iou(read_indexed(results.labels_path(1003)) > 0, SHOT.labels[2] > 0) > 0.9
    cutout = oiio.ImageBuf(str(max(export(results, "rgba").rglob("*.1003.exr")))).get_pixels()
    is_opaque = cutout[..., 3] == 1
    np.testing.assert_allclose(cutout[is_opaque, :3], linear[is_opaque], rtol=0.002)


def test_rgba_export_preserves_16_bit_values(tmp_path):
    image = SHOT.images[0].astype(np.uint16) * 256 + np.arange(192, dtype=np.uint16)[:, None]
    write_rgb(tmp_path / "plate.png", image)
    strokes = [Stroke(1, "ball", SHOT.get_stroke_points())]
    results = segment(tmp_path / "plate.png", tmp_path / "out", strokes, settings=CLASSIC_SETTINGS)
    cutout = cv2.imread(str(max(export(results, "rgba").rglob("*.png"))), cv2.IMREAD_UNCHANGED)
    is_opaque = cutout[..., 3] == 65535
    assert is_opaque.sum() > 1000
    assert np.array_equal(cutout[is_opaque][:, 2::-1], image[is_opaque])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".exr", ".tif"])
def test_pixel_aspect_is_read_from_image_header(tmp_path, suffix):
    attributes = {"PixelAspectRatio": 2.0, "XResolution": 144.0, "YResolution": 72.0}
    path = write_image(tmp_path / f"plate{suffix}", attributes=attributes)
    if suffix == ".png":
        write_rgb(path, create_image(), pixel_aspect=Fraction(2))
    assert open_plate(path).pixel_aspect == 2


def test_transparent_grey_level_of_png_becomes_alpha(tmp_path):
    Image.fromarray(np.uint8([[30, 200]])).save(tmp_path / "plate.png", transparency=30)
    assert open_plate(tmp_path / "plate.png").read_stored(1).tolist() == [
        [[30, 30, 30, 0], [200, 200, 200, 255]]
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems accept only Unicode file names")
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".tga"])
def test_image_with_non_unicode_path_is_read(tmp_path, suffix):
    path = write_image(tmp_path / f"plate{suffix}").rename(tmp_path / (os.fsdecode(b"caf\xe9") + suffix))
    assert np.abs(open_plate(path).read(1).astype(int) - create_image()).mean() < 2


def test_real_clips_are_segmented_at_plate_size(footage_directory, tmp_path):
    settings = TrackSettings(quality="draft")
    for path in sorted((footage_directory / "files").iterdir()):
        with open_plate(path) as plate:
            frames = plate.frames[-3:]
        stroke = Stroke(frames[0], "object", [(0.45, 0.5), (0.55, 0.5)])
        results = segment(path, tmp_path / path.name, [stroke], frames=frames, settings=settings)
        assert read_indexed(results.labels_path(frames[-1])).shape == (plate.height, plate.width)
