"""Strokes, mattes and Masks line up on EXR frames whose data window is not the display window."""

import numpy as np
import pytest
from synthetic import compute_iou, make_shot, read_matte
from vidseg import open_plate, read_strokes
from vidseg.matte.foreground import estimate_foreground
from vidseg.media.colour import decode_srgb
from vidseg.media.image_decoders import PixelWindow
from vidseg.media.image_files import decode_grey, write_exr
from vidseg.worker.data_windows import find_data_window, find_plate_size

SHOT = make_shot(frame_count=3, speed=4)
FULL_WINDOW = PixelWindow(0, 0, 192, 128)
MOVING_WINDOWS = [PixelWindow(4, 10, 141, 110), PixelWindow(0, 3, 160, 125), PixelWindow(9, 0, 120, 128)]
# The data windows and the display window. In each case, the plate is `FULL_WINDOW`.
CASES = {
    "overscan": ([FULL_WINDOW] * 3, PixelWindow(16, 8, 160, 112)),
    "moving": (MOVING_WINDOWS, FULL_WINDOW),
    "moving after the first frame": ([FULL_WINDOW, *MOVING_WINDOWS[1:]], FULL_WINDOW),
}


def crop_to_window(image, window):
    return image[window.y : window.y + window.height, window.x : window.x + window.width]


def write_plate(directory, data_windows, display_window):
    for index, window in enumerate(data_windows):
        image = decode_srgb(crop_to_window(SHOT.images[index], window) / np.float32(255))
        write_exr(directory / f"plate.{index + 1:04d}.exr", image, windows=(window, display_window))
    return directory / "plate.0001.exr"


@pytest.mark.parametrize("case", CASES)
def test_data_windows_are_relative_to_the_engines_plate(tmp_path, case):
    path = write_plate(tmp_path, *CASES[case])
    with open_plate(path) as plate:
        assert find_plate_size(path) == (plate.width, plate.height) == FULL_WINDOW[2:]
    for frame, expected in enumerate(CASES[case][0], 1):
        window = find_data_window(path, frame)
        assert ((window.x, window.y, window.width, window.height) if window else FULL_WINDOW) == expected


@pytest.mark.parametrize("case", ["overscan", "moving"])
def test_strokes_cutout_and_masks_line_up(
    bpy, import_addon, draw_stroke, link_output, render_frame, tmp_path, case
):
    windows = CASES[case][0]
    clip = bpy.data.movieclips.load(str(write_plate(tmp_path, *CASES[case])))
    assert tuple(clip.size) == windows[0][2:]
    clip.vidseg.method = "CLASSIC"
    points = (np.multiply(SHOT.get_stroke_points(), FULL_WINDOW[2:]) - windows[0][:2]) / windows[0][2:]
    draw_stroke(clip, "ball", 1, points)
    bpy.ops.vidseg.export_strokes(filepath=str(tmp_path / "strokes.json"))
    (stroke,) = read_strokes(tmp_path / "strokes.json")
    np.testing.assert_allclose(stroke.points, SHOT.get_stroke_points(), atol=1e-5)
    clip.annotation.layers.remove(clip.annotation.layers[0])
    bpy.ops.vidseg.import_strokes(filepath=str(tmp_path / "strokes.json"))
    imported_points = [point.co[:2] for point in clip.annotation.layers[0].frames[0].strokes[0].points]
    np.testing.assert_allclose(imported_points, (0, 1) + points * (1, -1), atol=1e-5)

    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.add_to_compositor()
    results = import_addon("results.directories").find_result_directory(clip)
    matte = read_matte(results.matte_path("ball", 3))
    assert compute_iou(matte > 127, SHOT.labels[2] > 0) > 0.85
    foreground = estimate_foreground(decode_srgb(SHOT.images[2] / np.float32(255)), matte)
    errors = np.abs(render_frame(3, FULL_WINDOW[2:])[..., :3] - foreground * matte[..., None] / 255)
    assert errors[(matte == 0) | (matte == 255)].max() < 0.01 and errors.max() < 0.05

    bpy.ops.vidseg.make_mask()
    mask = link_output("CompositorNodeMask").mask = bpy.data.masks["ball"]
    for frame, window in enumerate(windows, 1):
        expected = read_matte(results.matte_path("ball", frame)) > 127
        # The Clip Editor displays the Mask over the data window.
        assert (
            compute_iou(render_frame(frame, window[2:])[..., 0] > 0.5, crop_to_window(expected, window))
            > 0.93
        )
        png = import_addon("clip.mask_keys").render_mask_key(clip, mask, frame)
        assert compute_iou(decode_grey(png, tmp_path) > 127, expected) > 0.93
