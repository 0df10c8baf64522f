"""`vidseg bake`, forced bakes, and bakes that a save interrupts."""

import subprocess
import sys

import cv2
import pytest

RENDER_SCRIPT = """
import bpy
bpy.ops.wm.open_mainfile(filepath="shot.blend")
assert not hasattr(bpy.types.MovieClip, "vidseg")
bpy.context.scene.render.filepath = "//frame."
bpy.ops.render.render(animation=True)
"""


@pytest.fixture
def run_bake(bpy, import_addon, node, tmp_path):
    """A function that runs `vidseg bake` on the saved file, and returns its exit status."""
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    return lambda *options: import_addon("cli_command").main(["bake", *options])


def test_headless_bake_renders_the_scene_range_without_addon(bpy, run_bake, read_baked_frame, tmp_path):
    scene = bpy.context.scene
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    scene.use_preview_range, scene.frame_preview_start, scene.frame_preview_end = True, 5, 5
    assert run_bake() == 0
    scene.frame_set(6)
    bpy.ops.vidseg.preview()
    assert run_bake() == 0
    subprocess.run(
        [sys.executable, "-c", RENDER_SCRIPT], cwd=tmp_path, check=True, env={"HOME": str(tmp_path)}
    )
    assert cv2.absdiff(cv2.imread(str(tmp_path / "frame.0006.png")), read_baked_frame()).max() <= 1


def test_headless_bake_restores_missing_frames_and_can_be_forced(run_bake, get_baked_path, capsys):
    assert run_bake() == 0
    first_path, second_path = get_baked_path(frame=1001), get_baked_path()
    modified_time, expected = first_path.stat().st_mtime_ns, second_path.read_bytes()
    second_path.unlink()
    assert run_bake() == 0
    assert second_path.read_bytes() == expected and first_path.stat().st_mtime_ns == modified_time
    second_path.write_bytes(b"edited")
    assert run_bake() == 2 and second_path.name in capsys.readouterr().err
    assert run_bake("--force") == 0
    assert second_path.read_bytes() == expected and first_path.stat().st_mtime_ns != modified_time


def test_headless_bake_orders_dependent_nodes_and_names_each_failure(bpy, node, run_bake, get_status, capsys):
    tree = node.id_data
    for name in ("downstream", "no source"):
        bpy.ops.vidseg.add_node()
        tree.nodes.active.name, tree.nodes.active.node_tree.vidseg.clip = name, None
    tree.links.new(node.outputs["Image"], tree.nodes["downstream"].inputs["Image"])
    assert run_bake() == 2
    output, errors = capsys.readouterr()
    (line,) = errors.splitlines()
    assert "'no source' has no source" in line and "every node is baked" not in output
    assert get_status(node).state == get_status(tree.nodes["downstream"]).state == "Baked"
    node.node_tree.vidseg.cartoon.saturation = 0
    bpy.ops.vidseg.bake(node=node.name)
    assert get_status(tree.nodes["downstream"]).state == "Stale"


@pytest.mark.parametrize("source", ["CLIP", "INPUT"])
def test_bake_finishes_after_first_save_and_save_as(
    bpy, import_addon, node, get_status, wait_for_jobs, tmp_path, source
):
    tree, settings, bake = node.id_data, node.node_tree.vidseg, import_addon("node.bake")
    clip_node = tree.nodes.new("CompositorNodeMovieClip")
    clip_node.clip, settings.source = settings.clip, source
    tree.links.new(clip_node.outputs["Image"], node.inputs["Image"])
    bake.bake_node(node, bake.BakeOptions(), None, background=True)
    for name in ("first", "second"):
        assert bake.find_jobs(node)
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / f"{name}.blend"))
    wait_for_jobs()
    assert get_status(node) == ("Baked", "")
    assert len(list(tmp_path.glob(f"second_vidseg/*/node_{settings.uid}/*"))) == 3


def test_bake_finishes_after_a_save_during_the_render_of_its_input(
    bpy, import_addon, node, get_status, tmp_path
):
    tree = node.id_data
    tree.links.new(tree.nodes.new("CompositorNodeRGB").outputs[0], node.inputs["Image"])

    def save_on_second_frame(scene, *_):
        if scene.frame_current == 6 and not bpy.data.filepath:
            bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))

    bpy.app.handlers.render_write.append(save_on_second_frame)
    bpy.ops.vidseg.bake()
    assert get_status(node) == ("Baked", "")
    assert len(list(tmp_path.glob("shot_vidseg/*/.vidseg/input/*"))) == 3
    bpy.ops.wm.revert_mainfile()
    assert bpy.data.scenes.keys() == ["Scene"]
