"""`blender -b -c vidseg ...`: the engine's command line, run with the add-on's engine interpreter."""

import argparse
import sys
from contextlib import suppress

import bpy
from bpy.types import Node

from ..engine.core.errors import Cancelled, InputError, VidSegError
from ..engine.styles.bake_status import BakeState
from .clip.clip_info import get_clip_info, get_scene_frames
from .jobs import scheduler, tracking_tasks
from .jobs.worker_client import launch_module
from .node import bake, group, status, upstream
from .operators.base import find_synced_clip

_command_handles: list[object] = []


def main(arguments: list[str]) -> int:
    """Run the command that `arguments` name and return its exit status."""
    file_commands = {"bake": bake_open_file, "track": track_open_file}
    if arguments and arguments[0] in file_commands:  # These need the open file, so they run in this process.
        if not bpy.data.filepath and {"-h", "--help"}.isdisjoint(arguments):
            remedy = f"run blender -b FILE.blend -c vidseg {arguments[0]}"
            print(f"vidseg: no .blend file is open: {remedy}", file=sys.stderr)
            return 2
        try:
            return file_commands[arguments[0]](arguments[1:])
        except SystemExit as exit_request:  # From argparse.
            return int(exit_request.code or 0)
    try:
        process = launch_module("__main__", *arguments)
    except InputError as error:
        print(f"vidseg: {error}", file=sys.stderr)
        return 2
    while process.returncode is None:
        with suppress(KeyboardInterrupt):  # The engine also receives SIGINT and shuts down cleanly.
            process.wait()
    return process.returncode if process.returncode >= 0 else 1


def track_open_file(arguments: list[str]) -> int:
    """Segment the open file's clips, saving after each. Return 0 only if all of them succeed."""
    description = "Segment the scene's frame range of every clip that has strokes, and save the .blend file."
    parser = argparse.ArgumentParser(prog="blender -b FILE.blend -c vidseg track", description=description)
    parser.add_argument("--clip", metavar="NAME", help="segment only this clip")
    parser.add_argument("--retrack", action="store_true", help="discard the tracks of the unlocked frames")
    options = parser.parse_args(arguments)
    names = [clip.name for clip in bpy.data.movieclips if clip.vidseg.objects and not clip.library]
    if not (names := [options.clip] if options.clip else names):
        print(f"vidseg: {bpy.data.filepath} has no clip with strokes: draw on one first", file=sys.stderr)
        return 2
    exit_statuses = set()
    for name in names:
        print(f"tracking {name}", flush=True)
        try:
            clip = find_synced_clip(bpy.context, name)
            clip_info, scene_frames = (
                get_clip_info(clip),
                get_scene_frames(bpy.context.scene, use_preview_range=False),
            )
            frames = clip_info.clamp_frames(scene_frames) or clip_info.frames
            scheduler.run_job(tracking_tasks.create_tracking_task(clip, [frames], retrack=options.retrack))
            bpy.ops.wm.save_mainfile()
        except (Cancelled, KeyboardInterrupt):
            print(f"vidseg: stopped while tracking {name!r}: run again to resume", file=sys.stderr)
            return 1
        except (VidSegError, OSError, RuntimeError) as error:  # A failed save raises RuntimeError.
            print(f"vidseg: clip {name!r} is not tracked: {str(error).strip()}", file=sys.stderr)
            exit_statuses.add(2 if isinstance(error, InputError) else 1)
    return min(exit_statuses, default=0)


def bake_open_file(arguments: list[str]) -> int:
    """Bake every stale node, saving after each. Return 0 only if all nodes are then baked."""
    description = "Bake the scene's frame range of every stale VidSeg Stylize node, and save the .blend file."
    parser = argparse.ArgumentParser(prog="blender -b FILE.blend -c vidseg bake", description=description)
    parser.add_argument("--force", action="store_true", help="also recompute the nodes that are baked")
    force = parser.parse_args(arguments).force
    # A bake makes the nodes downstream of it stale, and each of those has more upstream nodes.
    nodes = sorted(group.iterate_nodes(include_linked=True), key=_count_rendered_nodes)
    exit_statuses = set()
    for node in nodes:
        try:
            _ensure_baked(node, force)
        except (Cancelled, KeyboardInterrupt):
            print(f"vidseg: stopped while baking {node.name!r}: run again to resume", file=sys.stderr)
            return 1
        except (VidSegError, OSError, RuntimeError) as error:  # A failed save raises RuntimeError.
            print(f"vidseg: node {node.name!r} is not baked: {str(error).strip()}", file=sys.stderr)
            exit_statuses.add(2 if isinstance(error, InputError) else 1)
    if not exit_statuses:
        print("every node is baked" if nodes else f"{bpy.data.filepath} has no VidSeg Stylize node")
    return min(exit_statuses, default=0)


def _count_rendered_nodes(node: Node) -> int:
    return 0 if group.find_source_clip(node) else len(upstream.find_upstream_nodes(node))


def _ensure_baked(node: Node, force: bool) -> None:
    """Bake `node` for a render of its scene, which ignores the preview range, or raise VidSegError."""
    frames = get_scene_frames(upstream.find_scene(node), use_preview_range=False)
    has_preview = group.get_preview_frame(node.node_tree) is not None
    is_stale = has_preview or status.get_status(node, frames).state != BakeState.BAKED
    if library := group.find_library(node):
        if is_stale:
            raise InputError(f"it is linked from {library.filepath}: bake that file")
    elif is_stale or force:
        print(f"baking {node.name}", flush=True)
        bake.bake_node(node, bake.BakeOptions(force=force), frames, background=False)
        bpy.ops.wm.save_mainfile()
        if reason := status.get_status(node, frames).reason:
            raise VidSegError(f"its inputs changed during the bake ({reason}): run again")


def register() -> None:
    _command_handles.append(bpy.utils.register_cli_command("vidseg", main))


def unregister() -> None:
    bpy.utils.unregister_cli_command(_command_handles.pop())
