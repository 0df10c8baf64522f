"""Paint strokes, stroke targets, and Masks as garbage and holdout shapes."""

import numpy as np
import pytest
from synthetic import make_shot, read_matte
from vidseg.media.image_files import read_grey
from vidseg.storage.strokes_file import read_prompts

SHOT = make_shot(frame_count=3, speed=2)
WIDTH, HEIGHT = 192, 128


def create_box_mask(bpy, import_addon, clip, boxes_by_frame, feather_pixels=0):
    """Return a Mask with a shape key for each (left, top, right, bottom) in pixels."""
    mask = bpy.data.masks.new("box")
    spline = mask.layers.new().splines.new()
    spline.use_cyclic = True
    spline.points.add(3)
    set_box_keys(bpy, import_addon, clip, mask, boxes_by_frame, feather_pixels)
    return mask


def set_box_keys(bpy, import_addon, clip, mask, boxes_by_frame, feather_pixels=0):
    with import_addon("results.masks").edit_mask(mask, clip) as scene:
        for frame, (left, top, right, bottom) in boxes_by_frame.items():
            scene.frame_set(frame)
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            for point, (x, y) in zip(mask.layers[0].splines[0].points, corners, strict=True):
                point.handle_type, point.select, point.weight = "VECTOR", True, feather_pixels / WIDTH
                point.co = point.handle_left = point.handle_right = x / WIDTH, (HEIGHT / 2 - y) / WIDTH + 0.5
            bpy.ops.mask.shape_key_insert()


@pytest.fixture
def clip(bpy, open_clip, draw_stroke):
    clip = open_clip(SHOT)
    clip.vidseg.method, clip.use_fake_user = "CLASSIC", True
    draw_stroke(clip, "ball", 1, SHOT.get_stroke_points())
    return clip


def test_shapes_paint_and_targets_edit_the_mattes_of_a_saved_file(bpy, import_addon, clip, tmp_path):
    def get_status():
        return import_addon("results.status").get_status(bpy.data.movieclips[0])

    def read_ball_matte(frame):
        results = import_addon("results.directories").find_result_directory(bpy.data.movieclips[0])
        return read_matte(results.matte_path("ball", frame))

    x, y = np.multiply(SHOT.get_stroke_points(2)[2], (WIDTH, HEIGHT)).astype(int)
    garbage = create_box_mask(bpy, import_addon, clip, {1: (0, 0, 4, 4), 3: (x - 4, y - 4, x + 4, y + 4)})
    holdout = create_box_mask(bpy, import_addon, clip, {1: (150, 20, 170, 40)}, feather_pixels=10)
    bpy.ops.vidseg.edit_shape(object="ball", role="GARBAGE", mask=garbage.name)
    bpy.ops.vidseg.edit_shape(object="ball", role="HOLDOUT", mask=holdout.name)
    stroke_class, painting = import_addon(".engine.core.strokes").Stroke, import_addon("clip.painting")
    painting.paint_stroke(clip, stroke_class(2, "ball", [(0.9, 0.9)], 0.02, "paint"))
    painting.paint_stroke(clip, stroke_class(2, "background", [(0.9, 0.9)], 0.01, "paint", "ball"))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert import_addon("cli_command").main(["track"]) == 0
    assert garbage.layers[0].splines[0].points[0].co.x == 0  # The Mask is still on the scene's frame.

    assert [read_ball_matte(frame)[y, x] for frame in (1, 2, 3)] == [255, 255, 0]
    assert [read_ball_matte(frame)[115, 172:176:3].tolist() for frame in (1, 2)] == [[0, 0], [0, 255]]
    feather = read_ball_matte(2)[30, 168:184:3].astype(int)
    assert feather[0] == 255 > feather[2] > feather[3] > 0 == feather[-1]
    (shape_directory,) = tmp_path.glob("shot_vidseg/*/.vidseg/shapes")
    old_paths = set(shape_directory.iterdir())
    assert len(old_paths) == 4  # The static holdout is rendered once.

    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    clip = bpy.data.movieclips[0]
    clip.frame_start = 11
    bpy.context.scene.frame_set(12)
    assert get_status().solved == {1, 2, 3}
    set_box_keys(
        bpy, import_addon, clip, clip.vidseg.objects[0].garbage_mask, {12: (x - 6, y - 4, x + 4, y + 4)}
    )
    assert get_status().stale == {1, 2, 3}
    bpy.ops.vidseg.update()
    assert read_ball_matte(2)[y, x] == 0 and len(set(shape_directory.iterdir()) ^ old_paths) == 2

    bpy.ops.vidseg.export_strokes(filepath=str(tmp_path / "strokes.json"))
    _, shapes = read_prompts(tmp_path / "strokes.json")
    assert [(shape.role, read_grey(shape.path)[y, x]) for shape in shapes if shape.frame == 2] == [
        ("garbage", 255),
        ("holdout", 0),
    ]


def test_layer_settings_and_parent_tracks_change_the_shape_hash(bpy, import_addon, clip):
    mask = create_box_mask(bpy, import_addon, clip, {1: (10, 10, 40, 40)})
    bpy.ops.vidseg.edit_shape(role="GARBAGE", mask=mask.name)
    point, track = mask.layers[0].splines[0].points[0], clip.tracking.tracks.new(name="marker", frame=1)

    def get_hash():
        return import_addon("results.status").get_status(clip).record.shape_hash

    hashes = [get_hash()]
    point.select = False
    assert get_hash() == hashes[0]
    for owner, name, value in (
        (mask.layers[0], "invert", True),
        (point.parent, "id", clip),
        (point.parent, "sub_parent", "marker"),
        (track.markers[0], "co", (0.3, 0.3)),
    ):
        setattr(owner, name, value)
        hashes.append(get_hash())
    assert len(set(hashes)) == len(hashes)


def test_track_command_reports_bad_input(bpy, import_addon, clip, tmp_path, capsys):
    main = import_addon("cli_command").main
    assert main(["track"]) == 2 and "no .blend file is open" in capsys.readouterr().err
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert main(["track", "--clip", "missing"]) == 2 and "no clip 'missing'" in capsys.readouterr().err
