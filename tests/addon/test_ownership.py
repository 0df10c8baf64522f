"""Each clip of each file owns its results, and copying, appending and linking keep them."""

import shutil
import time

import numpy as np
import pytest
from synthetic import make_shot

SIZE = (96, 64)
SHOT = make_shot(frame_count=3, size=SIZE, speed=5)


@pytest.fixture
def get_root(import_addon):
    return lambda clip: import_addon("results.directories").find_result_directory(clip).root


@pytest.fixture
def create_project(bpy, draw_stroke, tmp_path):
    """A function that saves a segmented clip and its compositor nodes as `NAME/shot.blend`."""

    def create_project(name="project", shot=SHOT, **segment_options):
        bpy.ops.wm.read_homefile(use_empty=True)
        shot.write_sequence(tmp_path / name / "plate")
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / name / "shot.blend"))
        clip = bpy.data.movieclips.load(str(tmp_path / name / "plate/plate.0001.png"))
        clip.filepath, clip.vidseg.method, clip.use_fake_user = "//plate/plate.0001.png", "CLASSIC", True
        draw_stroke(clip, "ball", 1, shot.get_stroke_points())
        bpy.ops.vidseg.segment(**segment_options)
        bpy.ops.vidseg.add_to_compositor()
        bpy.ops.wm.save_mainfile()
        return clip

    return create_project


def read_mattes(root):
    return {path.name: path.read_bytes() for path in root.glob("mattes/*/*.png")}


def open_file(bpy, path):
    bpy.ops.wm.open_mainfile(filepath=str(path))
    return bpy.data.movieclips[0]


def import_data(bpy, path, collection, link):
    with bpy.data.libraries.load(str(path), link=link) as (source, target):
        setattr(target, collection, getattr(source, collection))
    return next(entry for entry in getattr(target, collection) if "vidseg_foreground" not in entry)


def change_mattes(bpy, clip, **options):
    clip.vidseg.grow += 2
    bpy.ops.vidseg.segment(clip=clip.name, **options)


@pytest.mark.parametrize("directory", ["", "//roto"])
def test_copied_file_gets_own_results_at_first_write(
    bpy, create_project, get_root, render_frame, tmp_path, directory
):
    root = get_root(create_project(directory=directory))
    (root / "notes.txt").write_text("notes")
    bpy.ops.vidseg.lock()
    original_mattes, original_alpha = read_mattes(root), render_frame(2, SIZE)[..., 3]
    clip = open_file(bpy, shutil.copy(bpy.data.filepath, tmp_path / "project/copy.blend"))
    bpy.ops.vidseg.export(path=str(tmp_path / "delivery"))
    assert get_root(clip) == root
    change_mattes(bpy, clip)
    assert clip.vidseg.directory == "//copy_vidseg/plate.0001.png" and read_mattes(root) == original_mattes
    assert dict(read_mattes(get_root(clip)).items() & original_mattes.items()).keys() == {"ball.0001.png"}
    assert (get_root(clip) / "notes.txt").exists() == (not directory)
    assert render_frame(2, SIZE)[..., 3].sum() > 1.1 * original_alpha.sum()


def test_wholly_copied_project_keeps_its_directory(bpy, create_project, get_root, tmp_path):
    root = get_root(create_project())
    original_mattes = read_mattes(root)
    clip = open_file(bpy, shutil.copytree(tmp_path / "project", tmp_path / "copy") / "shot.blend")
    change_mattes(bpy, clip)
    assert get_root(clip) == tmp_path / "copy/shot_vidseg/plate.0001.png"
    assert read_mattes(root) == original_mattes != read_mattes(get_root(clip))


@pytest.mark.parametrize("changes_copy", [True, False])
def test_copied_clip_shares_neither_results_nor_strokes(bpy, create_project, get_root, changes_copy):
    clip = create_project()
    root, copy = get_root(clip), clip.copy()
    original_mattes = read_mattes(root)
    changed_clip, other_clip = (copy, clip) if changes_copy else (clip, copy)
    change_mattes(bpy, changed_clip)
    assert get_root(clip) == root != get_root(copy) and clip.annotation != copy.annotation
    assert read_mattes(get_root(other_clip)) == original_mattes != read_mattes(get_root(changed_clip))


@pytest.mark.parametrize("link", [False, True], ids=["append", "link"])
def test_imported_compositor_tree_renders_same_pixels(
    bpy, create_project, get_root, render_frame, tmp_path, link
):
    root = get_root(create_project())
    expected_image, original_mattes = render_frame(2, SIZE), read_mattes(root)
    # This project has the same relative result directory.
    create_project("other", make_shot(frame_count=3, size=SIZE, speed=-9))
    tree = import_data(bpy, tmp_path / "project/shot.blend", "node_groups", link)
    bpy.context.scene.compositing_node_group = tree
    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.revert_mainfile()
    assert np.array_equal(render_frame(2, SIZE), expected_image)
    clip = next(
        node.clip for node in bpy.context.scene.compositing_node_group.nodes if node.type == "MOVIECLIP"
    )
    for data in (bpy.context.scene.compositing_node_group, *bpy.data.images):
        data.make_local()
    clip.make_local().name = "imported"
    change_mattes(bpy, bpy.data.movieclips["imported"])
    assert read_mattes(root) == original_mattes
    assert get_root(bpy.data.movieclips["imported"]) == tmp_path / "other/shot_vidseg/imported"


def test_tree_appended_without_the_addon_renders_same_pixels(bpy, create_project, render_frame, tmp_path):
    create_project()
    expected_image = render_frame(2, SIZE)
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "comp.blend"))
    bpy.context.scene.compositing_node_group = import_data(
        bpy, tmp_path / "project/shot.blend", "node_groups", False
    )
    settings = bpy.data.movieclips[0].vidseg
    settings.directory = settings.own_directory = "//shot_vidseg/plate.0001.png"  # As Blender leaves it.
    bpy.ops.wm.save_mainfile()
    open_file(bpy, tmp_path / "comp.blend")
    assert np.array_equal(render_frame(2, SIZE), expected_image)


def test_linked_clip_renders_and_exports_but_is_not_segmented(bpy, create_project, render_frame, tmp_path):
    create_project()
    expected_image = render_frame(2, SIZE)
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "comp.blend"))
    import_data(bpy, tmp_path / "project/shot.blend", "movieclips", link=True)
    bpy.ops.vidseg.add_to_compositor()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "project/plate/comp.blend"))
    bpy.ops.wm.revert_mainfile()
    assert np.array_equal(render_frame(2, SIZE), expected_image)
    bpy.ops.vidseg.export(path=str(tmp_path / "delivery"))
    assert len(list(tmp_path.glob("delivery/ball/*.png"))) == 3
    with pytest.raises(RuntimeError, match="is linked from"):
        bpy.ops.vidseg.segment()


def test_named_directory_of_another_file_or_clip_is_refused(bpy, create_project, tmp_path):
    root = tmp_path / "roto"
    create_project(directory=str(root))
    original_mattes, other_shot = read_mattes(root), make_shot(frame_count=3, size=SIZE, speed=-9)
    with pytest.raises(RuntimeError, match=r"belongs to .*project.shot\.blend"):
        create_project("other", other_shot, directory=str(root))
    (tmp_path / "project/shot.blend").unlink()
    with pytest.raises(RuntimeError, match="belongs to another clip"):
        bpy.ops.vidseg.segment(directory=str(root))
    assert read_mattes(root) == original_mattes
    bpy.ops.vidseg.segment(directory=str(root), overwrite=True)
    assert read_mattes(root) != original_mattes


def test_save_as_passes_chosen_directory_to_new_file(bpy, create_project, get_root, tmp_path):
    clip = create_project(directory="//roto")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "project/backup.blend"), copy=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "project/shot2.blend"))
    change_mattes(bpy, clip)
    assert get_root(clip) == tmp_path / "project/roto"


def test_session_that_was_not_saved_is_resumed(bpy, create_project, get_root):
    clip = create_project()
    root, clip.vidseg.directory = get_root(clip), ""
    del clip["vidseg_id"]
    bpy.ops.vidseg.segment()
    assert get_root(clip) == root


@pytest.mark.parametrize("name", ["shot", "copy"])
def test_version_1_directory_is_adopted_only_by_its_own_file(bpy, get_root, version_1_project, name):
    shutil.copy(version_1_project / "shot.blend", version_1_project / "copy.blend")
    clip = open_file(bpy, version_1_project / f"{name}.blend")
    bpy.ops.vidseg.lock_range(first=11, last=11, lock=False)
    assert get_root(clip) == version_1_project / f"{name}_vidseg/plate.1001.png"


@pytest.mark.parametrize("job", ["segment", "export", "mask", "stylize"])
def test_job_finishes_in_new_directory_after_first_save(
    bpy, import_addon, open_clip, draw_stroke, get_root, tmp_path, job
):
    scheduler, tasks = import_addon("jobs.scheduler"), import_addon("jobs.tracking_tasks")
    clip = open_clip(SHOT)
    clip.vidseg.method = "CLASSIC"
    draw_stroke(clip, "ball", 1, SHOT.get_stroke_points())
    bpy.ops.vidseg.track_range(first=1, last=2)
    unsaved_root = get_root(clip)
    stylize_arguments = {"clip": tmp_path / "plate", "out": unsaved_root, "style": "cartoon"}
    operation = import_addon(".engine.worker.messages").Operation.STYLIZE_CLIP
    create_task, expected_path = {
        "segment": (lambda: tasks.create_tracking_task(clip, [range(1, 4)]), "mattes/ball/ball.0003.png"),
        "export": (lambda: tasks.create_export_task(clip, "png8", None), "exports/png8/ball/ball.0002.png"),
        "mask": (lambda: tasks.create_mask_task(clip, "ball", None), "shot.json"),
        "stylize": (
            lambda: scheduler.Task("Baking", operation, stylize_arguments),
            "cartoon/cartoon.0003.png",
        ),
    }[job]
    scheduler.start_job(create_task())
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    (resumed_job,) = scheduler.running_jobs
    while scheduler.running_jobs:
        time.sleep(0.01)
        scheduler.process_replies()
    assert resumed_job.error is None and not unsaved_root.exists()
    assert (tmp_path / "shot_vidseg" / clip.name / expected_path).exists()
    assert len(bpy.data.masks) == (job == "mask")
