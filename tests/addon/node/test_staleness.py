"""A bake is stale exactly when one of its inputs or files has changed."""

import os
import shutil
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import vidseg
from synthetic import compute_iou, make_shot
from vidseg.media.image_files import write_exr, write_indexed

SIZE = (192, 128)
# The value of `rendered` that the first release stored for the nodes of `link_upstream_nodes`.
VERSION_1_RENDER_HASH = "4b2a866e78db871663443228"


@contextmanager
def change_property(owner, name, value):
    original = getattr(owner, name)
    setattr(owner, name, value)
    yield
    setattr(owner, name, original)


@contextmanager
def change_file(path, content):
    """Replace the content of `path` and keep its date, or delete it if `content` is None."""
    original, original_stat = path.read_bytes(), path.stat()
    if content is None:
        path.unlink()
    else:
        path.write_bytes(content)
        os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    yield
    path.write_bytes(original)


@pytest.fixture
def check_changes(node, get_status):
    """A function that checks that each change makes `node` stale for its reason, until it is reverted."""

    def check_changes(*changes):
        for index, (change, reason) in enumerate(changes):
            assert get_status(node) == ("Baked", ""), index
            with change:
                status = get_status(node)
            assert status.state == "Stale" and reason in status.reason, index
        assert get_status(node) == ("Baked", "")

    return check_changes


def link_upstream_nodes(bpy, node, image_path):
    """Feed `node` with the sequence at `image_path`, three stops brighter, and return the Exposure node."""
    tree = node.id_data
    image_node, exposure_node = map(tree.nodes.new, ("CompositorNodeImage", "CompositorNodeExposure"))
    image_node.image = bpy.data.images.load(str(image_path))
    image_node.image.source = "SEQUENCE"
    image_node.frame_start, image_node.frame_duration, image_node.frame_offset = 5, 3, 1000
    exposure_node.inputs["Exposure"].default_value = 3
    tree.links.new(image_node.outputs[0], exposure_node.inputs[0])
    tree.links.new(exposure_node.outputs[0], node.inputs["Image"])
    return exposure_node


def find_node(bpy):
    return bpy.context.scene.compositing_node_group.nodes["VidSeg Stylize"]


def open_undated_copy(bpy, project, destination):
    """Copy the directory `project` without file dates, delete it, and return the node of the copy."""
    shutil.copytree(project, destination, copy_function=shutil.copyfile)
    shutil.rmtree(project)
    bpy.ops.wm.open_mainfile(filepath=str(destination / "shot.blend"))
    return find_node(bpy)


def test_each_input_of_a_clip_makes_the_bake_stale(
    bpy, shot, node, get_status, get_baked_path, check_changes, draw_stroke, tmp_path
):
    settings = node.node_tree.vidseg
    clip, plate_directory = settings.clip, tmp_path / "plate"
    draw_stroke(clip, "merge", 6, [(0.1, 0.1), (0.9, 0.1)])
    bpy.ops.vidseg.bake()
    check_changes(
        (
            change_file(
                plate_directory / "plate.1003.png", (plate_directory / "plate.1001.png").read_bytes()
            ),
            "files",
        ),
        (change_property(clip.colorspace_settings, "name", "Non-Color"), "colour space"),
        (change_property(clip, "frame_offset", 1), "offset"),
        (change_property(settings, "merge_layer", "merge"), "settings"),
        (change_property(settings.regions, "detail", 0.9), "settings"),
        (change_property(settings, "style", "PAINTERLY"), "settings"),
        (change_file(get_baked_path(), None), f"{get_baked_path().name} is missing"),
        (change_file(get_baked_path("_ink", 1003), None), "_ink.1003.png is missing"),
        (change_file(get_baked_path("_regions"), b"damaged"), "frame 6"),
    )

    write_indexed(tmp_path / "key.png", shot.labels[0])
    for frames in (range(1001, 1002), range(1001, 1004)):
        vidseg.segment(
            plate_directory,
            get_baked_path().parents[1],
            masks=[vidseg.MaskKey(1001, tmp_path / "key.png")],
            frames=frames,
            settings=vidseg.TrackSettings("classic"),
        )
        assert get_status(node).state == "Stale"
        bpy.ops.vidseg.bake()
        assert get_status(node).state == "Baked"


def test_settings_restored_after_another_bake_are_stale(bpy, node, get_status, tmp_path):
    bpy.ops.vidseg.bake()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    node.node_tree.vidseg.cartoon.saturation = 0
    bpy.ops.vidseg.bake()
    bpy.ops.wm.revert_mainfile()
    assert get_status(find_node(bpy)).state == "Stale"


def test_each_input_of_upstream_nodes_makes_the_bake_stale(
    bpy, import_addon, shot, node, get_status, check_changes, render_frame, tmp_path, tmp_path_factory
):
    scene, plate_directory = bpy.context.scene, tmp_path / "plate"
    exposure_node = link_upstream_nodes(bpy, node, plate_directory / "plate.1001.png")
    scene.frame_end = 6
    bpy.ops.vidseg.bake()
    assert len(bpy.data.scenes) == 1
    results = import_addon("results.directories").ensure_result_directory(node.node_tree)
    rendered_path = results.work_path("input", "input.0006.exr")
    modified_time = rendered_path.stat().st_mtime_ns
    scene.frame_end, node.node_tree.vidseg.style = 7, "WATERCOLOUR"
    bpy.ops.vidseg.bake()
    assert rendered_path.stat().st_mtime_ns == modified_time
    assert compute_iou(render_frame(7, SIZE)[..., 0] > 3, shot.labels[2] > 0) > 0.8
    first_file = (plate_directory / "plate.1001.png").read_bytes()
    check_changes(
        (change_file(plate_directory / "plate.1003.png", first_file), "upstream"),
        (change_file(plate_directory / "plate.1002.png", None), "upstream"),
        (change_property(exposure_node.inputs["Exposure"], "default_value", 1), "upstream"),
        (
            change_property(bpy.data.images["plate.1001.png"].colorspace_settings, "name", "ACEScg"),
            "upstream",
        ),
        (change_property(scene.render, "resolution_percentage", 50), "upstream"),
        (change_file(rendered_path, None), "missing frame 6"),
    )

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.file.make_paths_relative()
    bpy.ops.wm.save_mainfile()
    assert get_status(open_undated_copy(bpy, tmp_path, tmp_path_factory.mktemp("copy") / "project")) == (
        "Baked",
        "",
    )


def test_each_input_of_a_3d_render_makes_the_bake_stale(
    bpy, import_addon, node, get_status, check_changes, tmp_path
):
    scene = bpy.context.scene
    scene.render.engine, scene.frame_end = "CYCLES", 5
    scene.cycles.samples, scene.cycles.use_denoising = 1, False
    scene.cycles.driver_add("seed").driver.expression = "frame"
    bpy.ops.mesh.primitive_cube_add()
    cube, material = bpy.context.object, bpy.data.materials.new("Material")
    cube.data.materials.append(material)
    for frame in (1, 9):
        cube.location.x = frame / 9
        cube.keyframe_insert("location", frame=frame)
    texture_path = make_shot(frame_count=1).write_sequence(tmp_path / "texture") / "plate.0001.png"
    material.node_tree.nodes.new("ShaderNodeTexImage").image = bpy.data.images.load(str(texture_path))
    bpy.ops.object.camera_add(location=(0, 0, 9))
    scene.camera = bpy.context.object
    node.id_data.links.new(node.id_data.nodes.new("CompositorNodeRLayers").outputs[0], node.inputs["Image"])
    bpy.ops.vidseg.bake()
    scene.frame_set(3)
    scene.cycles.preview_samples, scene.render.filepath, scene.render.threads = 7, "//other", 1
    check_changes(
        (change_property(scene.cycles, "samples", 2), "render settings"),
        (change_property(scene.cycles, "max_bounces", 1), "render settings"),
        (change_property(scene.view_layers[0], "samples", 3), "render settings"),
        (change_property(scene.render, "film_transparent", True), "render settings"),
        (change_file(texture_path, b"another texture"), "files"),
    )
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.revert_mainfile()
    node = find_node(bpy)
    assert get_status(node) == ("Baked", "")
    with change_property(bpy.data.objects["Cube"], "hide_render", True):
        assert "render settings" in import_addon("node.status").get_status(node).reason
    bpy.context.scene.camera.location.x = 1
    assert get_status(node) == ("Stale", "the scene was edited")


@pytest.mark.parametrize("engine", ["BLENDER_EEVEE", "BLENDER_WORKBENCH", "CYCLES"])
def test_polling_any_upstream_node_logs_no_warning(bpy, import_addon, node, tmp_path, capfd, engine):
    bpy.context.scene.render.engine, tree = engine, node.id_data
    link_upstream_nodes(bpy, node, tmp_path / "plate/plate.1001.png")
    group_node = tree.nodes.new("CompositorNodeGroup")
    inner_tree = group_node.node_tree = bpy.data.node_groups.new("All nodes", "CompositorNodeTree")
    inner_tree.interface.new_socket("Value", in_out="OUTPUT", socket_type="NodeSocketFloat")
    tree.links.new(group_node.outputs[0], tree.nodes["Exposure"].inputs["Exposure"])
    for name in (name for name in dir(bpy.types) if name.startswith("CompositorNode")):
        with suppress(RuntimeError):  # The type is abstract.
            inner_tree.nodes.new(name)
    assert len(inner_tree.nodes) > 50
    capfd.readouterr()
    inputs = import_addon("node.status").read_inputs(node)
    import_addon("ui.node_panel").update_node_labels()
    assert inputs.source.files[-1].path.name == "plate.1001.png"
    assert "bpy.rna" not in "".join(capfd.readouterr())


def test_multilayer_image_is_current_whether_or_not_it_is_loaded(bpy, node, get_status, tmp_path):
    channels = [f"{layer}.Combined.{channel}" for layer in "AB" for channel in "RGBA"]
    for frame in (1001, 1002, 1003):
        write_exr(tmp_path / f"layers.{frame}.exr", np.full((8, 8, 8), 0.1, np.float32), channels)
    link_upstream_nodes(bpy, node, tmp_path / "layers.1001.exr")
    bpy.ops.vidseg.bake()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.revert_mainfile()
    node, image_node = find_node(bpy), find_node(bpy).id_data.nodes["Image"]
    assert not image_node.has_layers and get_status(node) == ("Baked", "")
    image_node.image.reload()
    assert get_status(node) == ("Baked", "")
    image_node.layer = "B"
    assert get_status(node).state == "Stale"


def test_version_1_bake_survives_an_undated_copy_and_detects_changes(
    bpy, get_status, version_1_project, tmp_path
):
    node = open_undated_copy(bpy, version_1_project, tmp_path / "copy")
    assert get_status(node) == ("Baked", "")
    with change_file(tmp_path / "copy/plate/plate.1004.png", b"another frame"):
        assert get_status(node).state == "Stale"


def test_version_1_bake_of_a_clip_keeps_ignoring_its_linked_input(bpy, get_status, version_1_project):
    bpy.ops.wm.open_mainfile(filepath=str(version_1_project / "shot.blend"))
    tree = bpy.context.scene.compositing_node_group
    node = tree.nodes["VidSeg Stylize"]
    tree.links.new(tree.nodes.new("CompositorNodeRGB").outputs[0], node.inputs["Image"])
    assert get_status(node).state == "Stale"
    node.node_tree.vidseg.version = 1
    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.revert_mainfile()
    assert get_status(find_node(bpy)) == ("Baked", "")


def test_version_1_render_of_the_input_stays_current(bpy, import_addon, node, get_status, tmp_path):
    image_path, settings = tmp_path / "plate/plate.1001.png", node.node_tree.vidseg
    image_path.write_bytes(image_path.read_bytes().ljust(100_000, b"\0"))
    os.utime(image_path, (1_700_000_000, 1_700_000_000))
    link_upstream_nodes(bpy, node, image_path)
    bpy.ops.vidseg.bake()
    import_addon("results.directories").ensure_result_directory(node.node_tree).work_path(
        "input.nonce"
    ).unlink()
    settings.source, settings.rendered, settings.version = "INPUT", VERSION_1_RENDER_HASH, 1
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.revert_mainfile()
    assert get_status(find_node(bpy)) == ("Baked", "")
