"""Segmentation through the add-on's operators, from annotations to mattes."""

import shutil

import numpy as np
import pytest
from synthetic import compute_iou, make_shot, read_matte
from vidseg import read_strokes
from vidseg.media.image_files import decode_grey

SIZE = (192, 128)


@pytest.fixture
def clip(annotated_shot):
    annotated_shot.clip.vidseg.method = "CLASSIC"
    return annotated_shot.clip


def test_mattes_follow_clip_start_frame_and_offset(bpy, open_clip, draw_stroke, render_frame):
    shot = make_shot(frame_count=6, speed=8)
    clip = open_clip(shot, first=1001)
    clip.frame_start, clip.frame_offset, clip.vidseg.quality = 10, 2, "DRAFT"
    draw_stroke(clip, "Note", 11, shot.get_stroke_points(3))
    bpy.ops.vidseg.segment(clip=clip.name)
    bpy.ops.vidseg.add_to_compositor(clip=clip.name)
    for index in (0, 3, 5):
        assert compute_iou(render_frame(8 + index, SIZE)[..., 3] > 0.5, shot.labels[index] > 0) > 0.9


def test_results_are_found_after_saving_and_moving_project(
    bpy, import_addon, annotated_shot, clip, render_frame, tmp_path
):
    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.add_to_compositor()
    (tmp_path / "project").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "project" / "shot.blend"))
    assert clip.vidseg.directory.startswith("//shot_vidseg/")
    shutil.move(tmp_path / "project", tmp_path / "moved")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "moved" / "shot.blend"))
    assert compute_iou(render_frame(5, SIZE)[..., 3] > 0.5, annotated_shot.shot.labels[4] > 0) > 0.88
    assert len(import_addon("results.status").get_status(bpy.data.movieclips[0]).solved) == 6


def test_renaming_and_deleting_objects_leaves_no_stale_files(
    bpy, import_addon, open_clip, draw_stroke, tmp_path
):
    shot = make_shot(frame_count=3, object_count=2)
    clip = open_clip(shot)
    clip.vidseg.method = "CLASSIC"
    for label, name in enumerate(('a"b', "../x"), 1):
        draw_stroke(clip, name, 1, shot.get_stroke_points(label=label))
    bpy.ops.vidseg.segment(directory=str(tmp_path / "out"))
    layers = clip.annotation.layers
    layers["../x"].info = "cup"
    layers.remove(layers['a"b'])
    bpy.ops.vidseg.update()
    bpy.ops.vidseg.export(format="png16")
    assert [path.name for path in (tmp_path / "out" / "mattes").iterdir()] == ["cup"]
    visible_paths = (path for path in (tmp_path / "out").rglob("*.0002.png") if ".vidseg" not in path.parts)
    file_prefixes = {path.name.partition(".")[0] for path in visible_paths}
    assert file_prefixes == {"cup", "labels"}


def test_locked_frame_is_unchanged_by_new_settings(bpy, import_addon, clip):
    bpy.ops.vidseg.segment()
    results = import_addon("results.directories").ensure_result_directory(clip)
    paths = [results.matte_path("ball", frame) for frame in (1002, 1004)]
    old_contents = [path.read_bytes() for path in paths]
    bpy.context.scene.frame_set(2)
    bpy.ops.vidseg.lock()
    clip.vidseg.grow = 3
    assert len(import_addon("results.status").get_status(clip).stale) == 5
    bpy.ops.vidseg.update()
    assert paths[0].read_bytes() == old_contents[0]
    assert paths[1].read_bytes() != old_contents[1]


def test_forward_tracking_solves_only_requested_frames(bpy, import_addon, clip):
    bpy.context.scene.frame_set(3)
    bpy.ops.vidseg.track(direction="FORWARD")
    assert import_addon("results.status").get_status(clip).solved == {1003, 1004, 1005, 1006}


def test_killed_worker_is_reported_and_next_run_completes(bpy, import_addon, clip):
    scheduler = import_addon("jobs.scheduler")
    task = import_addon("jobs.tracking_tasks").create_tracking_task(
        clip, [range(1001, 1007)], lambda event: scheduler.state.persistent_worker.process.kill()
    )
    with pytest.raises(import_addon(".engine.core.errors").VidSegError, match="ended unexpectedly"):
        scheduler.run_job(task)
    bpy.ops.vidseg.segment()
    assert len(import_addon("results.status").get_status(clip).solved) == 6


def test_loading_another_file_terminates_running_worker(bpy, import_addon, clip):
    task = import_addon("jobs.tracking_tasks").create_tracking_task(clip, [range(1001, 1007)])
    job = import_addon("jobs.scheduler").start_job(task)
    bpy.ops.wm.read_homefile(use_empty=True)
    assert job.worker.process.poll() is not None and not import_addon("jobs.scheduler").running_jobs


def test_strokes_round_trip_through_export_and_import(bpy, annotated_shot, clip, tmp_path):
    bpy.ops.vidseg.export_strokes(filepath=str(tmp_path / "strokes.json"))
    (stroke,) = read_strokes(tmp_path / "strokes.json")
    assert (stroke.frame, stroke.object) == (1003, "ball")
    np.testing.assert_allclose(stroke.points, annotated_shot.shot.get_stroke_points(2), atol=1e-5)
    clip.annotation.layers.remove(clip.annotation.layers[0])
    bpy.ops.vidseg.import_strokes(filepath=str(tmp_path / "strokes.json"))
    assert [frame.frame_number for frame in clip.annotation.layers["ball"].frames if frame.strokes] == [3]


def test_missing_and_out_of_range_strokes_are_reported(bpy, open_clip, draw_stroke):
    clip = open_clip(make_shot(frame_count=2))
    with pytest.raises(RuntimeError, match="No object has a stroke"):
        bpy.ops.vidseg.segment(clip=clip.name)
    draw_stroke(clip, "ball", 9, [(0.5, 0.5)])
    with pytest.raises(RuntimeError, match="frame 9"):
        bpy.ops.vidseg.segment(clip=clip.name)


def test_missing_model_does_not_fall_back_to_classic_method(
    bpy, import_addon, annotated_shot, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    bpy.context.preferences.system.use_online_access = False
    try:
        with pytest.raises(RuntimeError, match="is not installed"):
            bpy.ops.vidseg.segment()
    finally:
        bpy.context.preferences.system.use_online_access = True
    assert annotated_shot.clip.vidseg.method == "LEARNED"
    assert not import_addon("results.status").get_status(annotated_shot.clip).solved


def test_replaced_source_frame_is_segmented_again(bpy, import_addon, annotated_shot, clip, tmp_path):
    bpy.ops.vidseg.segment()
    make_shot(frame_count=6, speed=6, hidden_indices=[5]).write_sequence(
        tmp_path / "replacement", first_frame=1001
    )
    shutil.copyfile(tmp_path / "replacement/plate.1006.png", tmp_path / "plate/plate.1006.png")
    bpy.ops.vidseg.segment()
    results = import_addon("results.directories").ensure_result_directory(clip)
    assert not read_matte(results.matte_path("ball", 1006)).any()


def test_negative_file_number_is_refused_and_sequence_opens_at_frame_zero(
    bpy, import_addon, draw_stroke, render_frame, tmp_path
):
    shot = make_shot(frame_count=5, speed=6)
    directory = shot.write_sequence(tmp_path / "plate", first_frame=-2)
    clip = bpy.data.movieclips.load(str(directory / "plate.-002.png"))
    with pytest.raises(
        RuntimeError, match=r"negative frame number of .*plate.-002.png: open the sequence at"
    ):
        bpy.ops.vidseg.segment()
    bpy.data.movieclips.remove(clip)
    clip = bpy.data.movieclips.load(str(directory / "plate.0000.png"))
    clip.vidseg.method = "CLASSIC"
    clip.frame_offset = 2  # The files 0 to 2 are on the scene frames -1 to 1.
    draw_stroke(clip, "ball", -1, shot.get_stroke_points(2))
    bpy.ops.vidseg.track_range(first=-5, last=5)
    assert import_addon("results.status").get_status(clip).solved == {0, 1, 2}
    bpy.ops.vidseg.add_to_compositor()
    bpy.ops.vidseg.make_mask()
    for index in (2, 4):
        assert compute_iou(render_frame(index - 3, SIZE)[..., 3] > 0.5, shot.labels[index] > 0) > 0.85
        png = import_addon("clip.mask_keys").render_mask_key(clip, bpy.data.masks["ball"], index - 3)
        assert compute_iou(decode_grey(png, tmp_path) > 127, shot.labels[index] > 0) > 0.85


def test_scene_is_matched_to_clip_only_on_request(bpy, import_addon, clip):
    scene, find_changes = bpy.context.scene, import_addon("results.scene_matching").find_scene_changes
    clip.frame_start, clip.display_aspect = 300, (2, 1)
    bpy.ops.vidseg.match_scene(match_size=False, match_range=False, match_view=False)
    assert find_changes(scene, clip).keys() == {"SIZE", "RANGE", "VIEW"}
    bpy.ops.vidseg.match_scene()
    assert (scene.render.resolution_x, scene.render.resolution_y, scene.render.pixel_aspect_x) == (*SIZE, 2)
    assert (scene.frame_start, scene.frame_end, scene.view_settings.view_transform) == (300, 305, "Standard")
    assert not find_changes(scene, clip)
