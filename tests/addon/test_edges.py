"""Edge settings of single objects, Soft Edge strokes and the decontaminated cut-out."""

from dataclasses import astuple

import cv2
import numpy as np
import pytest
from synthetic import make_shot
from vidseg import EdgeSettings, export, read_strokes
from vidseg.media.colour import encode_srgb
from vidseg.media.image_files import write_grey

SIZE = (192, 128)
SHOT = make_shot(frame_count=2, object_count=2)
SHOT.images = [cv2.GaussianBlur(image, (0, 0), 2) for image in SHOT.images]


@pytest.fixture
def clip(open_clip, draw_stroke, import_addon):
    clip = open_clip(SHOT)
    clip.vidseg.method = "CLASSIC"
    for label, name in enumerate(["ball", "cup"], 1):
        draw_stroke(clip, name, 1, SHOT.get_stroke_points(0, label))
    import_addon("results.retiming").sync_clip(clip)
    return clip


def test_object_settings_start_from_the_shot_and_survive_a_rename(bpy, import_addon, clip):
    get_status = import_addon("results.status").get_status
    clip.vidseg.soften = 2
    bpy.ops.vidseg.segment(clip=clip.name)
    clip.vidseg.objects["cup"].use_own_edges = True
    assert not get_status(clip).stale
    clip.vidseg.objects["cup"].clip_black, clip.vidseg.objects["cup"].clip_white = 0.9, 0.5
    assert get_status(clip).stale == {1, 2}
    bpy.ops.vidseg.segment(clip=clip.name)
    results = import_addon("results.directories").find_result_directory(clip)
    assert [entry.edges and astuple(entry.edges) for entry in results.objects()] == [
        None,
        astuple(EdgeSettings(soften=2, clip_black=0.5, clip_white=0.5)),
    ]
    clip.annotation.layers["cup"].info = "mug"
    import_addon("clip.object_layers").sync_object_table(clip)
    assert clip.vidseg.objects["mug"].use_own_edges and not get_status(clip).stale
    clip.vidseg.objects["mug"].use_own_edges = False
    assert get_status(clip).stale == {1, 2}


def test_soft_edge_stroke_keeps_its_kind_and_position_in_the_order(bpy, import_addon, clip, tmp_path):
    stroke_class, painting = import_addon(".engine.core.strokes").Stroke, import_addon("clip.painting")
    painting.paint_stroke(clip, stroke_class(2, "ball", [(0.3, 0.1)], 0.05, "soft_edge"))
    painting.paint_stroke(clip, stroke_class(1, "ball", [(0.3, 0.2)]))
    bpy.ops.vidseg.export_strokes(clip=clip.name, filepath=str(tmp_path / "strokes.json"))
    strokes = read_strokes(tmp_path / "strokes.json")
    assert [(stroke.kind, stroke.radius) for stroke in strokes[2:]] == [("soft_edge", 0.05), ("line", 0)]
    prompts = import_addon("clip.prompt_order").list_prompts(clip)
    assert [prompt.entry.can_select for prompt in prompts] == [True, True, False, True]


def test_compositor_cutout_has_the_colours_of_the_rgba_export(bpy, import_addon, clip, render_frame):
    def measure_errors(name):
        """Return the mean edge error of the render and of the plate, against the export."""
        exported = cv2.imread(
            str(export(results.root, "rgba") / f"{name}/{name}_rgba.0002.png"), cv2.IMREAD_UNCHANGED
        )
        rendered = render_frame(2, SIZE)
        is_edge = (exported[..., 3] > 25) & (exported[..., 3] < 230)
        colours = encode_srgb(rendered[is_edge, :3] / rendered[is_edge, 3:]) * 255
        expected = exported[is_edge, 2::-1].astype(float)
        return [np.abs(actual - expected).mean() for actual in (colours, SHOT.images[1][is_edge])]

    clip.vidseg.edges = "HAIR"
    bpy.ops.vidseg.segment(clip=clip.name)
    bpy.ops.vidseg.add_to_compositor(clip=clip.name)
    results = import_addon("results.directories").find_result_directory(clip)
    render_error, plate_error = measure_errors("cup")
    assert render_error < 0.15 * plate_error
    entry = clip.vidseg.objects["cup"]
    entry.use_own_edges, entry.grow = True, -1
    bpy.ops.vidseg.segment(clip=clip.name)
    assert measure_errors("cup") == pytest.approx([0, 0], abs=0.5)
    render_error, plate_error = measure_errors("ball")
    assert render_error < 0.15 * plate_error


def test_overlay_reads_the_stored_values_of_any_matte(import_addon, tmp_path):
    matte = np.tile(np.arange(256, dtype=np.uint8), (4, 1))
    matte[0] = 0
    paths = [tmp_path / f"{name}.png" for name in ("8-bit", "16-bit", "painted")]
    write_grey(paths[0], matte)
    write_grey(paths[1], matte * np.uint16(257))
    cv2.imwrite(str(paths[2]), matte * np.uint16(257))
    for path in paths:
        np.testing.assert_array_equal(import_addon("ui.overlay.textures")._read_alpha(path), matte[::-1])
