"""Only Segment changes mattes, locks survive undo, and every changed input is shown as stale."""

import shutil

import pytest
from synthetic import make_shot

SHOT = make_shot(frame_count=4, size=(96, 64), object_count=2)
ALL_FRAMES = {1001, 1002, 1003, 1004}


@pytest.fixture
def clip(bpy, open_clip, draw_stroke):
    clip = open_clip(SHOT, first=1001)
    clip.vidseg.method = "CLASSIC"
    for label, name in enumerate(("ball", "cup"), 1):
        draw_stroke(clip, name, 1, SHOT.get_stroke_points(label=label))
    return clip


@pytest.fixture
def get_status(bpy, import_addon):
    return lambda: import_addon("results.status").get_status(bpy.data.movieclips[0])


@pytest.fixture
def read_mattes(bpy, import_addon):
    """A function that returns the content of each matte of `name`, by frame."""

    def read_mattes(name):
        results = import_addon("results.directories").find_result_directory(bpy.data.movieclips[0])
        paths = {frame: results.matte_path(name, frame) for frame in ALL_FRAMES}
        return {frame: path.read_bytes() for frame, path in paths.items() if path.exists()}

    return read_mattes


def test_undo_neither_unlocks_nor_loses_result_directory(bpy, clip, get_status):
    for _ in range(2):
        bpy.ops.ed.undo_push()
    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.lock()
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo()
    assert (get_status().locked, get_status().solved) == ({1001}, ALL_FRAMES)


@pytest.mark.parametrize("action", ["delete", "untick"])
def test_dropping_object_and_undoing_loses_no_matte(bpy, clip, read_mattes, get_status, action):
    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.lock()
    original = read_mattes("cup")
    bpy.ops.ed.undo_push()
    if action == "delete":
        bpy.ops.vidseg.remove_object()
    else:
        clip.vidseg.objects["cup"].use = False
    bpy.ops.ed.undo_push()
    bpy.ops.vidseg.update()
    assert read_mattes("cup") == {1001: original[1001]}
    bpy.ops.ed.undo()
    assert get_status().stale == ALL_FRAMES - {1001}
    bpy.ops.vidseg.update()
    assert read_mattes("cup") == original


def test_export_and_make_mask_name_stale_frames_and_write_no_matte(bpy, clip, draw_stroke, read_mattes):
    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.lock_range(first=2, last=2)
    original = read_mattes("ball")
    draw_stroke(clip, "ball", 4, [(0.95, 0.1)])
    for operator in (bpy.ops.vidseg.export, bpy.ops.vidseg.make_mask):
        with pytest.raises(RuntimeError, match="frames 1, 3-4 are stale after a change to the strokes"):
            operator()
    assert read_mattes("ball") == original


def test_renamed_object_is_current_and_is_exported_under_new_name(bpy, clip, read_mattes, tmp_path):
    bpy.ops.vidseg.segment()
    original = read_mattes("ball")
    clip.annotation.layers["ball"].info = "egg"
    bpy.ops.vidseg.make_mask(object="egg")
    bpy.ops.vidseg.export(path=str(tmp_path / "delivery"))
    assert bpy.data.masks.keys() == ["egg"] and (tmp_path / "delivery/egg/egg.1004.png").exists()
    assert read_mattes("egg") == original


@pytest.mark.parametrize("change", ["last file", "shortened", "repointed", "colour space", "independent"])
def test_changed_input_is_stale_until_update(bpy, clip, get_status, tmp_path, change):
    bpy.ops.vidseg.segment()
    other_plate = make_shot(frame_count=4, size=(96, 64), object_count=2, seed=1).write_sequence(
        tmp_path / "other", 1001
    )
    if change == "last file":
        shutil.copyfile(other_plate / "plate.1004.png", tmp_path / "plate/plate.1004.png")
    elif change == "shortened":
        (tmp_path / "plate/plate.1004.png").unlink()
    elif change == "repointed":
        clip.filepath = str(other_plate / "plate.1001.png")
    elif change == "colour space":
        clip.colorspace_settings.name = "Linear Rec.709"
    else:
        clip.vidseg.objects["cup"].independent = True
    assert (get_status().solved, get_status().stale) == (set(), ALL_FRAMES)
    bpy.ops.vidseg.update()
    assert get_status().solved and not get_status().stale


def test_moved_footage_is_current_and_is_exported(bpy, clip, get_status, tmp_path):
    bpy.ops.vidseg.segment()
    shutil.copytree(tmp_path / "plate", tmp_path / "moved", copy_function=shutil.copyfile)
    shutil.rmtree(tmp_path / "plate")
    clip.filepath = str(tmp_path / "moved/plate.1001.png")
    assert get_status().solved == ALL_FRAMES
    bpy.ops.vidseg.export(format="rgba", path=str(tmp_path / "delivery"))
    assert len(list(tmp_path.glob("delivery/*/*.png"))) == 8


def test_track_again_rewrites_only_unlocked_mattes(bpy, import_addon, clip):
    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.lock()
    results = import_addon("results.directories").find_result_directory(clip)
    mtimes = {frame: results.matte_path("ball", frame).stat().st_mtime_ns for frame in ALL_FRAMES}
    bpy.ops.vidseg.retrack()
    unchanged = {
        frame for frame in mtimes if results.matte_path("ball", frame).stat().st_mtime_ns == mtimes[frame]
    }
    assert unchanged == {1001}


def test_lock_of_first_release_moves_to_manifest(bpy, clip, get_status):
    bpy.ops.vidseg.segment()
    clip.vidseg.locked, clip.vidseg.grow = "[[1002, 1003]]", 1
    assert get_status().stale == {1001, 1004}
    bpy.ops.vidseg.lock_range(first=3, last=3, lock=False)
    assert (clip.vidseg.locked, get_status().locked) == ("", {1002})


def test_segment_uses_preview_range_or_else_scene_range(bpy, clip, get_status):
    scene = bpy.context.scene
    scene.frame_end, scene.use_preview_range = 3, True
    scene.frame_preview_start, scene.frame_preview_end = 2, 2
    bpy.ops.vidseg.segment()
    assert get_status().solved == {1002}
    scene.use_preview_range = False
    bpy.ops.vidseg.segment()
    assert get_status().solved == {1001, 1002, 1003}
    clip.frame_start = 500
    bpy.ops.vidseg.segment()
    assert get_status().solved == ALL_FRAMES
