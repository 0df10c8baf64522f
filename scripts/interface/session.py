"""Runs inside Blender: segments and corrects the example shot with simulated events, then bakes a style."""

import importlib
import json
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import bpy

OUTPUT_DIRECTORY = Path(sys.argv[-2])
ENGINE_INTERPRETER = sys.argv[-1]
EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
EXTENSION_MODULE = "bl_ext.user_default.vidseg"
SCREENSHOT_CODE = "import sys, PIL.ImageGrab; PIL.ImageGrab.grab(xdisplay=sys.argv[1]).save(sys.argv[2])"
STEP_TIMEOUT_SECONDS = 120
GARBAGE_POINTS = [(0.1, 0.55), (0.5, 0.55), (0.5, 0.95), (0.1, 0.95)]

Steps = Iterator[float]  # Each value is the number of seconds to let Blender run before the next step.
report: dict[str, Any] = {}
window = bpy.context.window_manager.windows[0]


def import_addon(name: str) -> Any:
    return importlib.import_module(f"{EXTENSION_MODULE}.vidseg_addon.{name}")


def get_main_area() -> Any:
    return max(window.screen.areas, key=lambda area: area.width * area.height)


def get_region(region_type: str = "WINDOW") -> Any:
    return next(region for region in get_main_area().regions if region.type == region_type)


def override_context() -> Any:
    return bpy.context.temp_override(window=window, area=get_main_area(), region=get_region())


def convert_to_window(x: float, y: float) -> dict[str, int]:
    """Return the window coordinates of the footage point (`x`, `y`), normalized from the top left."""
    region_x, region_y = get_region().view2d.view_to_region(x, 1 - y, clip=False)
    return {"x": get_region().x + region_x, "y": get_region().y + region_y}


def get_footage_corners() -> list[list[int]]:
    """Return the screenshot coordinates of the top left and the bottom right of the footage."""
    corners = convert_to_window(0, 0), convert_to_window(1, 1)
    return [[corner["x"], window.height - corner["y"]] for corner in corners]


def press_key(key: str, **modifiers: bool) -> Steps:
    for event_type, value in (("MOUSEMOVE", "NOTHING"), (key, "PRESS"), (key, "RELEASE")):
        window.event_simulate(event_type, value, **convert_to_window(0.5, 0.05), **modifiers)
        yield 0.1


def draw_stroke(points: Sequence[Sequence[float]], **modifiers: bool) -> Steps:
    events = [("MOUSEMOVE", "NOTHING", points[0]), ("LEFTMOUSE", "PRESS", points[0])]
    events += [*(("MOUSEMOVE", "NOTHING", point) for point in points), ("LEFTMOUSE", "RELEASE", points[-1])]
    for event_type, value, point in events:
        yield 0.05
        window.event_simulate(event_type, value, **convert_to_window(*point), **modifiers)


def wait_until(condition: Callable[[], object]) -> Steps:
    """Wait until `condition()` is true. Raise RuntimeError on a job error or after `STEP_TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + STEP_TIMEOUT_SECONDS
    while not condition():
        notice = import_addon("jobs.scheduler").state.notice
        if time.monotonic() > deadline or (notice and notice.error):
            log_lines = list(import_addon("jobs.worker_client").log_lines)
            raise RuntimeError(f"a job failed or timed out: notice {notice}, worker log {log_lines}")
        yield 0.01


def wait_for_jobs() -> Steps:
    yield 0.5
    scheduler = import_addon("jobs.scheduler")
    yield from wait_until(lambda: not scheduler.running_jobs and not bpy.app.is_job_running("RENDER"))


def save_screenshot(name: str) -> Steps:
    get_main_area().tag_redraw()
    yield 1.0
    path = OUTPUT_DIRECTORY / f"{name}.png"
    subprocess.run([ENGINE_INTERPRETER, "-c", SCREENSHOT_CODE, os.environ["DISPLAY"], path], check=True)


def draw_and_preview(name: str, points: Sequence[Sequence[float]], **modifiers: bool) -> Steps:
    """Draw a stroke through `points`, wait for its preview and save the screenshot `name`."""
    previews = import_addon("jobs.live_preview").state.previews
    previous_count = len(previews)
    yield from draw_stroke(points, **modifiers)
    start_time = time.monotonic()
    yield from wait_until(lambda: len(previews) > previous_count)
    report[f"seconds to {name}"] = time.monotonic() - start_time
    yield from save_screenshot(name)


def run_segmentation() -> Steps:
    bpy.ops.extensions.package_install_files(
        filepath=str(next(OUTPUT_DIRECTORY.glob("*.zip"))), repo="user_default", enable_on_install=True
    )
    bpy.context.preferences.addons[EXTENSION_MODULE].preferences.python = ENGINE_INTERPRETER
    window.event_simulate("ESC", "PRESS")  # Closes the splash screen.
    get_main_area().type = "CLIP_EDITOR"
    yield 0.5
    with override_context():
        bpy.ops.screen.screen_full_area()
    yield 0.5
    clip = get_main_area().spaces.active.clip = bpy.data.movieclips.load(str(EXAMPLES_DIRECTORY / "shot.mp4"))
    get_main_area().spaces.active.show_region_toolbar = False
    (stroke,) = json.loads((EXAMPLES_DIRECTORY / "strokes.json").read_text())["strokes"]
    scene = window.scene
    scene.frame_end, scene.frame_current = clip.frame_duration, stroke["frame"]
    scene.view_settings.view_transform = "Standard"
    yield 0.5
    get_region("UI").active_panel_category = "VidSeg"
    with override_context():
        bpy.ops.clip.view_all(fit_view=True)
        bpy.ops.vidseg.add_object(name="Tractor")
    yield from wait_for_jobs()
    report["corners"] = get_footage_corners()
    yield from save_screenshot("plain")
    yield from draw_and_preview("stroked", stroke["points"])

    yield from press_key("RET", ctrl=True)
    yield from wait_for_jobs()
    get_status = import_addon("results.status").get_status
    report["solved"] = len(get_status(clip).solved)
    yield from press_key("J")
    report["is on uncertain frame"] = scene.frame_current in get_status(clip).uncertain_frames
    scene.frame_current = 5
    tool_settings = bpy.context.window_manager.vidseg
    for overlay in ("OUTLINE", "MATTE", "CUTOUT", "TINT"):
        tool_settings.overlay = overlay
        yield from save_screenshot(overlay.lower())
    yield from draw_and_preview("corrected", [(0.38, 0.34), (0.385, 0.39), (0.385, 0.44)], ctrl=True)
    report["stale"] = len(get_status(clip).stale)
    yield from press_key("Z", ctrl=True)
    yield 0.5
    report["stale after undo"] = len(get_status(bpy.data.movieclips[0]).stale)
    with override_context():
        bpy.ops.vidseg.make_mask("INVOKE_DEFAULT")
    yield from wait_for_jobs()
    space, scheduler = get_main_area().spaces.active, import_addon("jobs.scheduler")
    report["shown mask"] = space.mode, space.mask.name
    window.scene.frame_current, tool_settings.overlay = 5, "NONE"
    with override_context():
        bpy.ops.mask.select_all(action="SELECT")
    yield from save_screenshot("mask")
    yield from wait_until(lambda: not scheduler.state.notice)


def run_manual_tools() -> Steps:
    """Paint, draw and edit a garbage Mask with the mouse, and use Blender's pen and eraser."""
    clip, tool_settings = bpy.data.movieclips[0], bpy.context.window_manager.vidseg
    get_status, read_prompts = (
        import_addon("results.status").get_status,
        import_addon("clip.prompt_order").read_prompts,
    )
    window.scene.frame_current, tool_settings.overlay = 9, "TINT"
    yield from press_key("Z")
    report["mode after tool key"] = get_main_area().spaces.active.mode
    tool_settings.shape, tool_settings.radius = "PAINT", 12
    yield from draw_and_preview("painted", [(0.7, 0.3), (0.8, 0.35)])
    with override_context():
        bpy.ops.vidseg.edit_shape(role="GARBAGE")
    for point in GARBAGE_POINTS:
        yield from draw_stroke([point], ctrl=True)
    yield 0.5
    with override_context():
        bpy.ops.mask.cyclic_toggle()
        bpy.ops.mask.select_all(action="SELECT")
        bpy.ops.mask.handle_type_set(type="VECTOR")
        bpy.ops.mask.shape_key_insert()
        bpy.ops.vidseg.update("INVOKE_DEFAULT")
    yield from wait_for_jobs()
    report["stale with garbage"] = len(get_status(clip).stale)
    window.scene.frame_current, window.scene.tool_settings.use_keyframe_insert_auto = 20, True
    yield from draw_and_preview("garbage", [GARBAGE_POINTS[1], (0.48, 0.6), (0.46, 0.62)])
    window.scene.tool_settings.use_keyframe_insert_auto = False
    report["stale after mask edit"] = len(get_status(clip).stale)
    with override_context():
        bpy.ops.vidseg.update("INVOKE_DEFAULT")
    yield from wait_for_jobs()
    report["editor frame after rendering"] = get_main_area().spaces.active.clip_user.frame_current
    window.scene.frame_current, tool_settings.overlay = 9, "MATTE"
    yield from save_screenshot("manual matte")
    tool_settings.overlay, tool_settings.shape, tool_settings.radius = "TINT", "LINE", 5
    clip.vidseg.objects["Tractor"].garbage_mask = None

    get_main_area().spaces.active.mode, tool_settings.tool = "TRACKING", "NONE"
    (selection, _), _ = read_prompts(clip)
    for frame, mode, points in (
        (2, "DRAW", [(0.3, 0.6), (0.31, 0.61), (0.32, 0.6)]),
        (17, "ERASER", selection.points[:1] * 2),
    ):
        window.scene.frame_current = frame
        yield from wait_for_jobs()
        with override_context():
            bpy.ops.gpencil.annotate("INVOKE_DEFAULT", mode=mode, wait_for_input=True)
        yield from draw_stroke(points)
        yield from press_key("ESC")
    report["order"] = [(stroke.frame, stroke.kind) for stroke in read_prompts(clip)[0]]
    report["is selection trimmed"] = len(read_prompts(clip)[0][0].points) < len(selection.points)
    yield from press_key("Z", alt=True)
    yield from draw_stroke(selection.points)
    yield 0.5
    window.scene.frame_current = 16
    scheduler = import_addon("jobs.scheduler")
    yield from wait_until(lambda: scheduler.state.notice)
    report["notice"] = scheduler.get_notice(clip).text
    report["has notice elsewhere"] = bool(scheduler.get_notice(window.scene))
    yield from save_screenshot("notice")
    yield from press_key("Z", ctrl=True)
    yield 0.5
    report["order after undo"] = [
        (stroke.frame, stroke.kind) for stroke in read_prompts(bpy.data.movieclips[0])[0]
    ]
    report["has notice after undo"] = bool(scheduler.state.notice)
    window.scene.frame_current, tool_settings.tool, tool_settings.shape = 17, "OBJECT", "SOFT_EDGE"
    yield from draw_and_preview("soft edge", [(0.36, 0.36), (0.42, 0.36)])
    last_stroke = read_prompts(bpy.data.movieclips[0])[0][-1]
    report["soft edge stroke"] = [last_stroke.object, last_stroke.kind, round(last_stroke.radius * 854)]
    tool_settings.tool, tool_settings.shape = "NONE", "LINE"
    with override_context():
        bpy.ops.vidseg.add_to_compositor("INVOKE_DEFAULT")
    yield from save_screenshot("match scene")
    window.event_simulate("RET", "PRESS")
    window.event_simulate("RET", "RELEASE")
    yield 0.5
    report["resolution"] = window.scene.render.resolution_x, window.scene.render.resolution_y
    bpy.data.node_groups.remove(window.scene.compositing_node_group)


def run_data_windows() -> Steps:
    """Preview a stroke on the EXR frame whose data window differs from that of the first frame."""
    space = get_main_area().spaces.active
    space.clip = clip = bpy.data.movieclips.load(str(OUTPUT_DIRECTORY / "exr" / "plate.0016.exr"))
    window.scene.frame_current = 2
    yield 0.5
    with override_context():
        bpy.ops.clip.view_all(fit_view=True)
        bpy.ops.vidseg.add_object(name="Tractor")
    yield from wait_for_jobs()
    report["data window corners"] = get_footage_corners()
    bpy.context.window_manager.vidseg.overlay = "MATTE"
    yield from draw_and_preview("data window", [(0.2, 0.6), (0.35, 0.45), (0.65, 0.5)])
    space.clip = bpy.data.movieclips["shot.mp4"]
    bpy.data.movieclips.remove(clip)


def run_project_handling() -> Steps:
    """Lock a frame, move the clip in time and back, and confirm Track Again."""
    clip, get_status = bpy.data.movieclips[0], import_addon("results.status").get_status
    with override_context():
        bpy.ops.vidseg.lock("INVOKE_DEFAULT")
    yield from wait_for_jobs()
    report["locked"] = sorted(get_status(clip).locked)
    report["mask points"] = []
    for frame_shift in (3, 0):
        clip.frame_start = 1 + frame_shift
        yield 0.5
        window.scene.frame_current = 5 + frame_shift
        yield 0.5
        report["mask points"].append(list(bpy.data.masks["Tractor"].layers[0].splines[0].points[0].co))
    report["stale after retiming"] = len(get_status(clip).stale)
    with override_context():
        bpy.ops.vidseg.retrack("INVOKE_DEFAULT")
    yield from save_screenshot("track again")
    window.event_simulate("RET", "PRESS")
    window.event_simulate("RET", "RELEASE")
    yield from wait_for_jobs()
    report["generation"] = get_status(clip).stored.manifest.segmentation.generation


def run_stylization() -> Steps:
    get_main_area().ui_type = "CompositorNodeTree"
    scene = window.scene
    scene.frame_start, scene.frame_end, scene.render.compositor_device = 4, 6, "CPU"
    scene.frame_current = 5
    scene.render.resolution_x, scene.render.resolution_y = bpy.data.movieclips[0].size
    yield 0.5
    with override_context():
        bpy.ops.vidseg.add_node()
    tree = scene.compositing_node_group
    node = tree.nodes.active
    clip_node = tree.nodes.new("CompositorNodeMovieClip")
    viewer = tree.nodes.new("CompositorNodeViewer")
    clip_node.clip = bpy.data.movieclips[0]
    clip_node.location, node.location, viewer.location = (-450, 330), (-250, 330), (0, 330)
    tree.links.new(clip_node.outputs[0], node.inputs["Image"])
    tree.links.new(node.outputs["Image"], viewer.inputs[0])
    clip_node.hide = True
    node.node_tree.vidseg.style = "PAINTERLY"
    get_main_area().spaces.active.show_region_ui = get_main_area().spaces.active.show_backdrop = True
    yield 1.0
    get_region("UI").active_panel_category = "Node"
    yield from wait_until(lambda: node.label)
    report["label"] = node.label
    get_main_area().spaces.active.show_region_asset_shelf = False
    with override_context():
        bpy.ops.vidseg.bake("INVOKE_DEFAULT")
    yield from wait_until(lambda: node.node_tree.vidseg.baked)
    yield 2.0
    report["label when baked"] = node.label
    yield from save_screenshot("node")


def run_all_steps() -> Steps:
    try:
        yield from run_segmentation()
        yield from run_project_handling()
        yield from run_manual_tools()
        yield from run_data_windows()
        yield from run_stylization()
    except Exception:
        report["failure"] = traceback.format_exc()
    (OUTPUT_DIRECTORY / "report.json").write_text(json.dumps(report))
    with bpy.context.temp_override(window=window):
        bpy.ops.wm.quit_blender()


if __name__ == "__main__":
    steps = run_all_steps()
    bpy.app.timers.register(lambda: next(steps, None), first_interval=1.0, persistent=True)
