"""Frame ranges that are stylized separately, with no prior analysis, have no visible join."""

import shutil

import cv2
import numpy as np
import pytest
from synthetic import make_shot
from vidseg import open_plate, stylize

FRAME_COUNT = 18
PAN_PIXELS = 1
POPPING_THRESHOLD_LEVELS = 16
SHOT = make_shot(frame_count=FRAME_COUNT, size=(160, 112), speed=0, pan=PAN_PIXELS, noise=2)
CHUNK_ORDERS = {
    "forward": [range(1, 7), range(7, 8), range(8, 19)],
    "backward": [range(13, 19), range(12, 13), range(1, 12)],
    "overlapping": [range(7, 13), range(10, 19), range(1, 9)],
    "gap filled last": [range(1, 4), range(16, 19), range(4, 16)],
}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return SHOT.write_sequence(tmp_path_factory.mktemp("plate"))


def measure_popping(layer_directory):
    """Return, for each pair of frames, the fraction of the panning background that changes visibly."""
    with open_plate(layer_directory) as plate:
        images = np.array([plate.read(frame) for frame in plate.frames], int)
    change = np.abs(images[1:, :, :-PAN_PIXELS] - images[:-1, :, PAN_PIXELS:]).max(axis=3)
    is_background = cv2.dilate(SHOT.labels[0], np.ones((15, 15)))[:, PAN_PIXELS:] == 0
    return (change[:, is_background] > POPPING_THRESHOLD_LEVELS).mean(axis=1)


def read_mtimes(directory):
    return {path.name: path.stat().st_mtime_ns for path in directory.glob("*")}


@pytest.mark.parametrize(
    ("style", "orders"),
    [
        ("cartoon", ["forward", "backward"]),
        ("watercolour", ["overlapping"]),
        ("painterly", ["overlapping", "gap filled last"]),
    ],
)
def test_adjoining_ranges_pop_no_more_than_a_single_run(clip, tmp_path, style, orders):
    single_run_popping = measure_popping(stylize(clip, tmp_path / "single", style).root / style).max()
    for order in orders:
        for frames in CHUNK_ORDERS[order]:
            stylize(clip, tmp_path / order, style, frames=frames)
        assert measure_popping(tmp_path / order / style).max() < 1.5 * single_run_popping + 0.005, order


@pytest.mark.parametrize("order", CHUNK_ORDERS)
def test_continuation_changes_no_earlier_frame_and_is_reproducible(clip, tmp_path, order):
    layer_directory = tmp_path / "cartoon"
    for frames in CHUNK_ORDERS[order]:
        earlier_mtimes = read_mtimes(layer_directory)
        stylize(clip, tmp_path, "cartoon", frames=frames)
        assert earlier_mtimes.items() <= read_mtimes(layer_directory).items()
    mtimes = read_mtimes(layer_directory)
    for frames in (*CHUNK_ORDERS[order], None):
        stylize(clip, tmp_path, "cartoon", frames=frames)
    assert read_mtimes(layer_directory) == mtimes

    expected = {path: path.read_bytes() for path in layer_directory.iterdir()}
    shutil.rmtree(tmp_path / ".vidseg/cache")
    for path in (*expected, *tmp_path.glob(".vidseg/regions/*/*.png")):
        path.unlink()
    for frames in (range(9, 15), None):
        stylize(clip, tmp_path, "cartoon", frames=frames)
    assert {path: path.read_bytes() for path in expected} == expected


def test_only_the_new_frames_are_analysed(clip, tmp_path):
    events = []
    stylize(clip, tmp_path, "cartoon", frames=range(1, 9))
    stylize(clip, tmp_path, "cartoon", frames=range(9, 12), progress=events.append)
    assert {event.total for event in events if event.stage == "regions"} == {3}


def test_ink_and_brush_strokes_dissolve_with_the_image(clip, tmp_path):
    for frames in CHUNK_ORDERS["gap filled last"]:
        results = stylize(clip, tmp_path, "painterly", frames=frames, ink=True, vectors=True)
    last_strokes, next_strokes = (
        dict(np.load(results.layer_path("painterly_strokes", frame, ".npz"))) for frame in (15, 16)
    )
    # A stroke's radius is constant and unique, so it identifies the stroke in both frames.
    is_continued = np.isin(last_strokes["radii"][:, 0], next_strokes["radii"][:, 0])
    assert last_strokes["opacities"][is_continued].sum() > 0.8 * last_strokes["opacities"].sum()
    ink_popping = measure_popping(tmp_path / "painterly_ink")
    assert ink_popping[14] <= np.delete(ink_popping, 14).max()
