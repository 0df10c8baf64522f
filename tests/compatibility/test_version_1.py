"""Files stored by commit 626fc6b open with nothing stale, lost or changed."""

import json

import cv2
import numpy as np
import vidseg

FRAMES = range(1001, 1007)


def read_results(directory):
    """Return the content of every file that users see in a result directory, except the manifest."""
    paths = (path for path in directory.rglob("*.*") if ".vidseg" not in path.parts)
    return {path: path.read_bytes() for path in paths if path.name != "shot.json"}


def test_strokes_file_is_read_with_its_order_and_values(version_1_project):
    stored = json.loads((version_1_project / "strokes.json").read_text())["strokes"]
    strokes = vidseg.read_strokes(version_1_project / "strokes.json")
    assert [(stroke.frame, stroke.object, stroke.radius) for stroke in strokes] == [
        (1002, "ball", 0.0),
        (1002, "disc", 0.01),
        (1005, "background", 0.01),
    ]
    assert [list(map(list, stroke.points)) for stroke in strokes] == [entry["points"] for entry in stored]


def test_batch_file_finds_every_result_current(version_1_project):
    results = version_1_project / "results"
    expected = read_results(results)
    assert {path.relative_to(results).parts[0] for path in expected} == {
        "cartoon",
        "exports",
        "labels",
        "mattes",
        "regions",
    }
    (outcome,) = vidseg.run_batch(version_1_project / "shots.toml")
    assert (outcome.state, outcome.message) == ("skipped", "")
    assert read_results(results) == expected
    progress = json.loads((results / "shot.json").read_text())["progress"]["segment"]
    assert (progress["solved"], progress["stale"], progress["locked"]) == ([[1001, 1006]], [], [[1001, 1002]])


def test_result_directory_exports_its_stored_mattes(version_1_project):
    results = vidseg.ShotFolder(version_1_project / "results")
    exported = vidseg.export(results, "png8", out=version_1_project / "delivery")
    for name in ("ball", "disc"):
        for frame in FRAMES:
            matte = cv2.imread(str(results.matte_path(name, frame)), cv2.IMREAD_UNCHANGED)
            assert matte.any()
            path = exported / name / f"{name}.{frame}.png"
            assert np.array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), matte)


def test_locked_frames_survive_new_edge_settings(version_1_project, run_command):
    results = vidseg.ShotFolder(version_1_project / "results")
    original_mattes = {frame: results.matte_path("ball", frame).read_bytes() for frame in FRAMES}
    inputs = [version_1_project / "plate", "--strokes", version_1_project / "strokes.json"]
    result = run_command("segment", *inputs, "--out", results.root, "--grow=2", "--lock=1001-1002")
    assert result.returncode == 0
    unchanged_frames = [
        frame for frame in FRAMES if results.matte_path("ball", frame).read_bytes() == original_mattes[frame]
    ]
    assert unchanged_frames == [1001, 1002]


def test_splines_file_keeps_its_structure(version_1_project):
    results = version_1_project / "results"
    stored = json.loads((results / "exports/splines/ball.json").read_text())
    vidseg.export(results, "splines", out=version_1_project / "delivery")
    exported = json.loads((version_1_project / "delivery/ball.json").read_text())
    for key in ("format", "version", "object", "width", "height"):
        assert exported[key] == stored[key]
    (stored_layer,), exported_layer = stored["layers"], exported["layers"][0]
    assert stored_layer.keys() <= exported_layer.keys()
    assert exported_layer["spans"] == stored_layer["spans"] == [[1001, 1006]]
    assert stored_layer["keys"][0].keys() <= exported_layer["keys"][0].keys()
    assert len(exported_layer["keys"][0]["points"][0]) == len(stored_layer["keys"][0]["points"][0]) == 7
