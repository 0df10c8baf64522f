"""Strokes, mattes and Masks stay on their source frames when a script changes the clip's timing."""

from pathlib import Path

import numpy as np
import pytest
from synthetic import make_shot
from vidseg import read_strokes
from vidseg.media.image_decoders import read_image

SIZE = (96, 64)
SHOT = make_shot(frame_count=4, size=SIZE, speed=6)


@pytest.fixture
def clip(bpy, open_clip, draw_stroke):
    clip = open_clip(SHOT, first=1001)
    clip.vidseg.method = "CLASSIC"
    draw_stroke(clip, "ball", 3, SHOT.get_stroke_points(2))
    bpy.ops.vidseg.segment()
    return clip


@pytest.fixture(params=["frame_start", "frame_offset", "first file"])
def retime_clip(request, clip):
    """A function that changes the timing of the clip, and returns the resulting shift in scene frames."""

    def retime_clip():
        if request.param == "first file":
            clip.filepath = clip.filepath.replace("1001", "1002")
            return -1
        setattr(clip, request.param, 7)
        return 6 if request.param == "frame_start" else -7

    return retime_clip


def test_strokes_and_mattes_follow_footage(bpy, import_addon, clip, retime_clip, render_frame, tmp_path):
    bpy.ops.vidseg.add_to_compositor()
    expected_image = render_frame(3, SIZE)
    frame_shift = retime_clip()
    assert not import_addon("results.status").get_status(clip).stale
    assert np.array_equal(render_frame(3 + frame_shift, SIZE), expected_image)
    assert clip.annotation.layers[0].frames[0].frame_number == 3 + frame_shift
    bpy.ops.vidseg.export_strokes(filepath=str(tmp_path / "strokes.json"))
    assert [stroke.frame for stroke in read_strokes(tmp_path / "strokes.json")] == [1003]


def test_masks_of_the_clip_follow_footage_and_other_masks_stay(
    bpy, clip, retime_clip, render_frame, link_output
):
    bpy.ops.vidseg.make_mask()
    mask = bpy.data.masks["ball"]
    other_mask = mask.copy()
    other_mask.animation_data.action = mask.animation_data.action.copy()
    del other_mask["vidseg_clip"]
    node, other_node = link_output("CompositorNodeMask"), link_output("CompositorNodeMask")
    node.mask, other_node.mask = mask, other_mask
    expected_images = {frame: render_frame(frame, SIZE) for frame in (2, 4, 5)}
    frame_shift = retime_clip()
    for source_node, expected_shift in ((node, frame_shift), (other_node, 0)):
        link_output(source_node.outputs[0])
        for frame, expected_image in expected_images.items():
            assert np.array_equal(render_frame(frame + expected_shift, SIZE), expected_image)
    assert (len(bpy.data.masks), len(bpy.data.texts), mask.use_fake_user) == (2, 0, True)


def test_render_without_frame_change_uses_new_timing(bpy, clip, render_frame, link_output):
    bpy.ops.vidseg.make_mask()
    link_output("CompositorNodeMask").mask = bpy.data.masks["ball"]
    scene = bpy.context.scene
    render_frame(2, SIZE)
    expected_image = read_image(Path(scene.render.filepath))[1]
    scene.frame_current, clip.frame_start = 12, 11
    bpy.ops.render.render(write_still=True)
    assert np.array_equal(read_image(Path(scene.render.filepath))[1], expected_image)


def test_retimed_mask_still_counts_as_unedited(bpy, clip):
    bpy.ops.vidseg.make_mask()
    clip.frame_start = 20
    bpy.ops.vidseg.make_mask()
    assert [(mask.frame_start, mask.frame_end) for mask in bpy.data.masks] == [(20, 23)]


def test_file_is_saved_with_new_timing(bpy, clip, tmp_path):
    bpy.ops.vidseg.add_to_compositor()
    clip.frame_start = 20
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    nodes = bpy.context.scene.compositing_node_group.nodes
    assert [node.frame_start for node in nodes if node.type == "IMAGE"] == [20]
