"""Simulates input events in Blender's graphical interface and checks the overlay in screenshots."""

import os
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from synthetic import compute_iou
from vidseg.media.image_files import read_indexed

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """The session's report, and each screenshot cropped to the footage and resized to its resolution."""
    if "VIDSEG_BLENDER" not in os.environ:
        pytest.skip("needs a Blender with a graphical interface: set VIDSEG_BLENDER to its executable")
    sys.path.append(str(ROOT / "scripts"))
    from interface.launch import DATA_WINDOWS, run_session

    output_directory = tmp_path_factory.mktemp("interface")
    report = run_session(os.environ["VIDSEG_BLENDER"], output_directory)
    assert "failure" not in report and "Traceback" not in report["log"], report

    def read_footage(name, corners, size):
        (x0, y0), (x1, y1) = corners
        return cv2.resize(cv2.imread(str(output_directory / f"{name}.png"))[y0:y1, x0:x1], size)

    names = [path.stem for path in output_directory.glob("*.png")]
    images = {name: read_footage(name, report["corners"], (854, 480)) for name in names}
    window = report["data window"] = DATA_WINDOWS[17]
    images["data window matte"] = read_footage("data window", report["data window corners"], window[2:])
    return images | report


def read_truth_mask(frame):
    return read_indexed(ROOT / f"examples/truth/truth.{frame:04d}.png") > 0


def test_interactive_session_previews_tracks_corrects_and_bakes(session):
    tinted = cv2.absdiff(session["stroked"], session["plain"]).max(axis=2) > 12
    assert compute_iou(tinted, read_truth_mask(17)) > 0.85

    assert session["solved"] == 33 and session["is on uncertain frame"]
    assert compute_iou(session["matte"].min(axis=2) > 127, read_truth_mask(5)) > 0.85
    inside = read_truth_mask(5)
    outside = cv2.dilate(inside.view(np.uint8), np.ones((25, 25))) == 0
    chroma = np.ptp(session["cutout"], axis=2)
    assert chroma[outside].mean() < 3 < chroma[inside].mean()
    assert np.median(cv2.absdiff(session["outline"], session["cutout"])[inside]) < 3

    changed = cv2.absdiff(session["corrected"], session["tint"]).max(axis=2) > 12
    # The correction removes the driver and does not affect the wheels.
    assert changed[160:220, 305:350].mean() > 0.2 and changed[260:].mean() < 0.01
    assert session["stale"] > 0 == session["stale after undo"]

    assert (session["locked"], session["stale after retiming"], session["generation"]) == ([5], 0, 1)
    assert session["mask points"][0] == session["mask points"][1]

    assert "not baked" in session["label"] and "baked" not in session["label when baked"]


def test_made_mask_is_shown_and_tools_leave_mask_mode(session):
    assert session["shown mask"] == ["MASK", "Tractor"] and session["mode after tool key"] == "TRACKING"


def test_paint_and_a_garbage_mask_drawn_with_the_mouse_change_the_mattes(session):
    assert session["stale with garbage"] == 0 < session["stale after mask edit"]
    assert session["editor frame after rendering"] == 20
    matte, truth = session["manual matte"].mean(axis=2), read_truth_mask(9)
    assert truth[300:380, 250:400].mean() > 0.5 and matte[300:380, 250:400].max() < 100
    assert matte[150:162, 630:650].mean() > 120  # The hatched paint stroke.


def test_order_survives_blenders_pen_its_eraser_and_undo(session):
    assert session["order"] == session["order after undo"] == [[17, "line"], [9, "paint"], [2, "line"]]
    assert session["is selection trimmed"] and "'Tractor' on frame 17 was erased" in session["notice"]
    assert not session["has notice elsewhere"] and not session["has notice after undo"]


def test_soft_edge_brush_draws_on_the_object_with_its_own_radius(session):
    assert session["soft edge stroke"] == ["Tractor", "soft_edge", 30]


def test_add_to_compositor_offers_the_clips_resolution(session):
    assert session["resolution"] == [854, 480]


def test_overlay_lines_up_with_a_moving_data_window(session):
    x, y, width, height = session["data window"]
    truth = read_truth_mask(17)[y : y + height, x : x + width]
    assert compute_iou(session["data window matte"].max(axis=2) > 127, truth) > 0.85
