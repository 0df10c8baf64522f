"""A .blend file saved by commit 626fc6b opens with nothing stale, lost or changed."""

import cv2
import numpy as np
import pytest
import vidseg
from synthetic import compute_iou

SIZE = (128, 96)
SCENE_FRAME_OFFSET = 990  # Scene frame 11 shows source frame 1001.


@pytest.fixture
def clip(bpy, version_1_project):
    bpy.ops.wm.open_mainfile(filepath=str(version_1_project / "shot.blend"))
    return bpy.data.movieclips[0]


@pytest.fixture
def results(version_1_project):
    return vidseg.ShotFolder(version_1_project / "shot_vidseg" / "plate.1001.png")


def read_matte(results, name, frame):
    return cv2.imread(str(results.matte_path(name, frame)), cv2.IMREAD_GRAYSCALE) / 255


def test_strokes_and_settings_are_preserved(bpy, clip, version_1_project):
    bpy.ops.vidseg.export_strokes(filepath=str(version_1_project / "exported.json"))
    exported = vidseg.read_strokes(version_1_project / "exported.json")
    expected = vidseg.read_strokes(version_1_project / "strokes.json")
    for stroke, stored in zip(exported, expected, strict=True):
        assert (stroke.frame, stroke.radius) == (stored.frame, stored.radius)
        assert stroke.object.lower() == stored.object
        assert np.allclose(stroke.points, stored.points, atol=1e-6)
    assert (clip.vidseg.method, clip.vidseg.quality, clip.vidseg.soften) == ("LEARNED", "STANDARD", 0.5)


def test_mattes_are_current_and_segment_rewrites_no_file(bpy, import_addon, clip, results):
    assert not import_addon("results.status").get_status(clip).stale
    bpy.context.scene.frame_set(12)  # Upgrades the clip.
    status = import_addon("results.status").get_status(clip)
    assert (status.solved, status.stale, status.locked) == (set(range(1001, 1007)), set(), {1001, 1002})
    versions = {path: path.stat().st_mtime_ns for path in results.root.glob("mattes/*/*.png")}
    assert len(versions) == 12
    bpy.ops.vidseg.segment()
    assert clip.vidseg.directory == "//shot_vidseg/plate.1001.png"
    assert {path: path.stat().st_mtime_ns for path in versions} == versions


def test_order_is_read_from_the_result_directory(bpy, import_addon, clip, draw_stroke):
    # This stroke was never tracked, so it follows those of the later frame on which "ball" was selected.
    draw_stroke(clip, "ball", 11, [(0.3, 0.5)])
    import_addon("results.retiming").sync_clip(clip)
    strokes, _ = import_addon("clip.prompt_order").read_prompts(clip)
    expected = [("ball", 1002), ("disc", 1002), ("Background", 1005), ("ball", 1001)]
    assert [(stroke.object, stroke.frame) for stroke in strokes] == expected


def test_compositor_renders_the_stored_mattes(clip, results, render_frame):
    expected = np.minimum(read_matte(results, "ball", 1004) + read_matte(results, "disc", 1004), 1)
    assert np.abs(render_frame(1004 - SCENE_FRAME_OFFSET, SIZE)[..., 3] - expected).max() < 0.01


def test_mask_still_fits_the_matte(bpy, clip, results, render_frame, link_output):
    link_output("CompositorNodeMask").mask = bpy.data.masks["ball"]
    for frame in (1001, 1006):
        rendered = render_frame(frame - SCENE_FRAME_OFFSET, SIZE)[..., 0]
        assert compute_iou(rendered > 0.5, read_matte(results, "ball", frame) > 0.5) > 0.9


def test_node_is_baked_and_renders_its_stored_frames(
    bpy, import_addon, clip, results, render_frame, link_output
):
    node = bpy.context.scene.compositing_node_group.nodes["VidSeg Stylize"]
    assert import_addon("node.bake").get_bake_state(node) == "Baked"
    assert node.node_tree.vidseg.cartoon.shading == 0.25
    link_output(node.outputs["Image"])
    baked = cv2.imread(str(results.layer_path(f"node_{node.node_tree.vidseg.uid}", 1003)))[..., ::-1] / 255
    expected = np.where(baked <= 0.04045, baked / 12.92, ((baked + 0.055) / 1.055) ** 2.4)
    assert np.abs(render_frame(1003 - SCENE_FRAME_OFFSET, SIZE)[..., :3] - expected).max() < 0.01
