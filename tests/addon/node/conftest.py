"""Fixtures for the Stylize node."""

import time

import cv2
import pytest
from synthetic import make_shot

JOB_TIMEOUT_SECONDS = 120


@pytest.fixture(scope="session")
def shot():
    return make_shot(frame_count=3, speed=8)


@pytest.fixture
def node(bpy, shot, open_clip, link_output):
    """A node that feeds the scene's output. Its clip has files 1001-1003 on the scene's frames, 5-7."""
    clip = open_clip(shot, first=1001)
    clip.frame_start = 5
    bpy.ops.vidseg.add_node()
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = clip.size
    scene.render.compositor_device, scene.frame_start, scene.frame_end = "CPU", 5, 7
    return link_output(scene.compositing_node_group.nodes.active.outputs["Image"])


@pytest.fixture
def get_status(bpy, import_addon):
    """A function that returns a node's state and reason, after the pending depsgraph updates."""

    def get_status(node):
        bpy.context.view_layer.update()
        return import_addon("node.status").get_status(node)

    return get_status


@pytest.fixture
def get_baked_path(import_addon, node):
    def get_baked_path(suffix="", frame=1002):
        settings = node.node_tree.vidseg
        results = import_addon("results.directories").ensure_result_directory(settings.clip)
        return results.layer_path(f"node_{settings.uid}{suffix}", frame)

    return get_baked_path


@pytest.fixture
def read_baked_frame(get_baked_path):
    return lambda suffix="", frame=1002: cv2.imread(str(get_baked_path(suffix, frame)), cv2.IMREAD_UNCHANGED)


@pytest.fixture
def wait_for_jobs(import_addon):
    """A function that does the work of the scheduler's timer, which does not run without a window."""
    scheduler = import_addon("jobs.scheduler")

    def wait_for_jobs():
        deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
        while scheduler.running_jobs:
            assert time.monotonic() < deadline
            time.sleep(0.01)
            scheduler.process_replies()
        assert not (scheduler.state.notice and scheduler.state.notice.error)

    return wait_for_jobs
