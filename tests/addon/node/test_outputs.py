"""What the compositor's Stylize node renders: bakes, previews, frame ranges and colour spaces."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from synthetic import compute_iou
from vidseg.media.colour import decode_srgb
from vidseg.media.image_decoders import PixelWindow
from vidseg.media.image_files import write_exr

SIZE = (192, 128)


def convert_to_linear(image):
    return decode_srgb(image / np.float32(255))


def test_stylize_operator_writes_layer_named_after_style(bpy, shot, open_clip, tmp_path):
    bpy.ops.vidseg.stylize(
        clip=open_clip(shot, first=1001).name, style="PAINTERLY", directory=str(tmp_path / "out")
    )
    assert sorted(path.name for path in (tmp_path / "out/painterly").iterdir()) == [
        f"painterly.{frame}.png" for frame in (1001, 1002, 1003)
    ]


def test_node_outputs_match_bake_and_new_setting_makes_it_stale(
    bpy, import_addon, shot, node, read_baked_frame, link_output, render_frame
):
    get_bake_state = import_addon("node.bake").get_bake_state
    assert get_bake_state(node) == "Not baked"
    np.testing.assert_allclose(render_frame(6, SIZE)[..., :3], convert_to_linear(shot.images[1]), atol=0.01)
    bpy.ops.vidseg.bake()
    assert get_bake_state(node) == "Baked"
    styled = convert_to_linear(read_baked_frame()[..., ::-1])
    node.inputs["Mix"].default_value = 0.75
    blended = 0.75 * styled + 0.25 * convert_to_linear(shot.images[1])
    np.testing.assert_allclose(render_frame(6, SIZE)[..., :3], blended, atol=0.01)
    for output, expected in (
        ("Ink", read_baked_frame("_ink") / 255),
        ("Regions", read_baked_frame("_regions")),
    ):
        link_output(node.outputs[output])
        np.testing.assert_allclose(render_frame(6, SIZE)[..., 0], expected, atol=0.01)
    node.node_tree.vidseg.cartoon.ink = 0.2
    import_addon("ui.node_panel").update_node_labels()
    assert get_bake_state(node) == "Stale" and "stale" in node.label


def test_preview_affects_only_its_frame(bpy, shot, node, read_baked_frame, render_frame):
    bpy.context.scene.frame_set(6)
    bpy.ops.vidseg.preview()
    preview = convert_to_linear(read_baked_frame("_preview")[..., ::-1])
    np.testing.assert_allclose(render_frame(6, SIZE)[..., :3], preview, atol=0.01)
    np.testing.assert_allclose(render_frame(7, SIZE)[..., :3], convert_to_linear(shot.images[2]), atol=0.01)


def test_grease_pencil_aligns_with_baked_image(bpy, shot, node, read_baked_frame, render_frame):
    node.node_tree.vidseg.style = "PAINTERLY"
    bpy.ops.vidseg.make_grease_pencil()
    bpy.context.scene.render.use_compositing = False
    bpy.context.scene.eevee.taa_render_samples = 1
    rendered = render_frame(7, SIZE)
    assert compute_iou(rendered[..., 0] > 2 * rendered[..., 1], shot.labels[2] > 0) > 0.8
    assert (
        np.abs(rendered[..., :3] - convert_to_linear(read_baked_frame(frame=1003)[..., ::-1])).mean() < 0.03
    )


def test_bake_covers_the_preview_range_or_the_scene_range(
    bpy, shot, node, get_status, read_baked_frame, render_frame
):
    scene = bpy.context.scene
    scene.frame_start, scene.frame_end = 1, 6
    scene.use_preview_range, scene.frame_preview_start, scene.frame_preview_end = True, 7, 9
    bpy.ops.vidseg.bake()
    assert [read_baked_frame(frame=frame) is None for frame in (1001, 1002, 1003)] == [True, True, False]
    assert get_status(node).state == "Baked"
    np.testing.assert_allclose(render_frame(6, SIZE)[..., :3], convert_to_linear(shot.images[1]), atol=0.01)
    last_image = read_baked_frame(frame=1003)

    scene.use_preview_range = False
    assert get_status(node) == ("Stale", "frame 5 is not baked")
    bpy.ops.vidseg.bake()
    scene.frame_end = 7
    assert get_status(node).state == "Baked"
    np.testing.assert_allclose(
        render_frame(7, SIZE)[..., :3], convert_to_linear(last_image[..., ::-1]), atol=0.01
    )

    scene.frame_start, scene.frame_end = 20, 30
    assert get_status(node).state == "Baked"
    scene.frame_set(20)
    with pytest.raises(RuntimeError, match="20 is outside the clip"):
        bpy.ops.vidseg.preview()


def test_linked_image_is_the_source(bpy, shot, node, get_status, render_frame):
    tree, red = node.id_data, (0.8, 0.05, 0.05, 1)
    image_node = tree.nodes.new("CompositorNodeImage")
    image_node.image = bpy.data.images.new("red", *SIZE, float_buffer=True)
    image_node.image.generated_color = red
    duplicate = tree.nodes.new("CompositorNodeGroup")
    duplicate.node_tree = clip_group = node.node_tree
    link = tree.links.new(image_node.outputs["Image"], node.inputs["Image"])
    source_colour = render_frame(6, SIZE).mean(axis=(0, 1))
    assert source_colour[0] > 5 * source_colour[1]
    assert duplicate.node_tree == clip_group != node.node_tree
    bpy.ops.vidseg.bake(node=node.name)
    assert get_status(node).state == "Baked"
    np.testing.assert_allclose(render_frame(6, SIZE).mean(axis=(0, 1)), source_colour, atol=0.2)

    tree.links.remove(link)
    node.inputs["Mix"].default_value = 0
    assert get_status(node) == ("Stale", "the source has changed")
    np.testing.assert_allclose(render_frame(6, SIZE)[..., :3], convert_to_linear(shot.images[1]), atol=0.01)


def test_preview_follows_the_settings_until_the_bake_is_current(
    bpy, import_addon, node, read_baked_frame, render_frame, wait_for_jobs
):
    def poll_interface():
        for _ in range(3):
            import_addon("ui.node_panel").update_node_labels()
            wait_for_jobs()
        return node.label

    settings = node.node_tree.vidseg.cartoon
    bpy.context.scene.frame_set(6)
    assert poll_interface() == "VidSeg Stylize (not baked)"
    bpy.ops.vidseg.preview()
    assert poll_interface() == "VidSeg Stylize (preview)"
    bpy.ops.vidseg.bake()
    assert poll_interface() == "VidSeg Stylize"
    settings.saturation = 0
    assert poll_interface() == "VidSeg Stylize (preview)"
    assert np.ptp(render_frame(6, SIZE)[..., :3], axis=2).mean() < 0.02
    settings.property_unset("saturation")
    assert poll_interface() == "VidSeg Stylize"
    baked = convert_to_linear(read_baked_frame()[..., ::-1])
    np.testing.assert_allclose(render_frame(6, SIZE)[..., :3], baked, atol=0.01)


@pytest.mark.parametrize(
    "data_windows",
    [[PixelWindow(-12, -2, 96, 64)] * 2, [PixelWindow(4, 6, 60, 44), PixelWindow(16, 12, 50, 40)]],
    ids=["overscan", "moving"],
)
def test_outputs_align_with_the_source_in_any_exr_window(
    bpy, node, link_output, render_frame, tmp_path, data_windows
):
    for frame, window in enumerate(data_windows, 1):
        pixels = np.full((window.height, window.width, 3), 0.05, np.float32)
        pixels[20 - window.y : 40 - window.y, 30 - window.x : 50 - window.x] = 0.9
        write_exr(tmp_path / f"render.{frame}.exr", pixels, windows=(window, PixelWindow(0, 0, 80, 56)))
    clip = node.node_tree.vidseg.clip = bpy.data.movieclips.load(str(tmp_path / "render.1.exr"))
    clip.frame_start, node.node_tree.vidseg.cartoon.ink = 5, 0
    bpy.ops.vidseg.bake()
    size = (80, 56) if data_windows[0] != data_windows[1] else (96, 64)
    link_output(node.outputs["Regions"])
    ids = render_frame(6, size)[..., 0]
    link_output(node.outputs["Image"])
    for mix in (0, 1):
        node.inputs["Mix"].default_value = mix
        is_bright = render_frame(6, size)[..., 0] > 0.45
        assert compute_iou(is_bright, ids == np.median(ids[is_bright])) > 0.9


ACES_SCRIPT = """
import sys, bpy, numpy as np
bpy.context.preferences.extensions.repos.new(name="tree", module="tree", custom_directory=sys.argv[1])
bpy.ops.preferences.addon_enable(module="bl_ext.tree.vidseg")
bpy.ops.wm.open_mainfile(filepath="shot.blend")
scene = bpy.context.scene
tree, clip = scene.compositing_node_group, bpy.data.movieclips[0]
node = tree.nodes["VidSeg Stylize"]
clip.colorspace_settings.name = "sRGB Encoded Rec.709 (sRGB)"
node.node_tree.vidseg.cartoon.saturation, node.node_tree.vidseg.cartoon.ink = 1, 0
scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR", "//render.exr"
scene.frame_start = scene.frame_end = scene.frame_current = 6

def render_mean_colour():
    bpy.ops.render.render(write_still=True)
    return np.reshape(bpy.data.images.load("//render.exr").pixels[:], (-1, 4)).mean(axis=0)

expected = render_mean_colour()
for source in ("CLIP", "INPUT"):
    node.node_tree.vidseg.source = source
    clip_node = tree.nodes.new("CompositorNodeMovieClip")
    clip_node.clip = clip
    tree.links.new(clip_node.outputs["Image"], node.inputs["Image"])
    assert sys.modules["bl_ext.tree.vidseg.vidseg_addon.cli_command"].main(["bake"]) == 0
    np.testing.assert_allclose(render_mean_colour(), expected, rtol=0.05)
"""


def test_bake_keeps_colours_in_an_aces_configuration(bpy, node, tmp_path):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    repository = Path(os.environ["BLENDER_USER_RESOURCES"], "working_tree")
    environment = os.environ | {
        "OCIO": "ocio://studio-config-latest",
        "BLENDER_USER_RESOURCES": str(tmp_path),
    }
    subprocess.run([sys.executable, "-c", ACES_SCRIPT, repository], cwd=tmp_path, env=environment, check=True)
