"""Builds the extension's zip and installs it into a Blender with no other packages."""

import os
import subprocess
import sys
import venv
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

import cv2
import pytest
from packaging.requirements import Requirement
from synthetic import compute_iou, make_shot

ROOT = Path(__file__).parents[1]
BLENDER_SCRIPT = """
import sys, bpy
zip_path, clip_path, points = sys.argv[1], sys.argv[2], eval(sys.argv[3])
bpy.ops.wm.read_homefile(use_empty=True)
bpy.context.preferences.system.use_online_access = True
bpy.ops.extensions.package_install_files(filepath=zip_path, repo="user_default", enable_on_install=True)
clip = bpy.data.movieclips.load(clip_path)
clip.annotation = bpy.data.annotations.new("Annotations")
stroke = clip.annotation.layers.new("Note").frames.new(2).strokes.new()
stroke.points.add(len(points))
for point, (x, y) in zip(stroke.points, points):
    point.co = x, 1 - y, 0
bpy.ops.vidseg.segment(clip=clip.name, directory="out")
bpy.ops.vidseg.make_mask(clip=clip.name, object="Note")
bpy.ops.vidseg.stylize(clip=clip.name, style="CARTOON")
bpy.ops.vidseg.add_to_compositor(clip=clip.name)
scene = bpy.context.scene
scene.render.compositor_device, scene.frame_end, scene.render.filepath = "CPU", 4, sys.argv[4]
scene.render.resolution_x, scene.render.resolution_y = clip.size
bpy.ops.render.render(animation=True)
"""


def find_installed_paths(package_name):
    """Return the top-level files and directories of `package_name` and of its transitive dependencies."""
    package = distribution(package_name)
    requirements = [Requirement(text) for text in package.requires or ()]
    paths = {Path(package.locate_file(file.parts[0])) for file in package.files if file.parts[0] != ".."}
    for requirement in requirements:
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            paths |= find_installed_paths(requirement.name)
    return paths


def test_zip_installs_and_segments_in_clean_blender(tmp_path):
    if not find_spec("bpy"):
        pytest.skip("needs bpy, which exists for Python 3.13 only")
    subprocess.run([sys.executable, ROOT / "scripts/build_extension.py", "--out", tmp_path], check=True)
    (zip_path,) = tmp_path.glob("vidseg-*.zip")
    assert zip_path.stat().st_size < 250e6

    venv.create(tmp_path / "clean", symlinks=True)
    site_packages = next((tmp_path / "clean").glob("lib/*/site-packages"))
    for path in find_installed_paths("bpy"):
        (site_packages / path.name).symlink_to(path)
    shot = make_shot(frame_count=4, speed=6)
    arguments = [
        zip_path,
        shot.write_sequence(tmp_path / "plate") / "plate.0001.png",
        repr(shot.get_stroke_points(1)),
        tmp_path / "frame.",
    ]
    environment = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path / "blender")}
    interpreter = tmp_path / "clean/bin/python"
    subprocess.run([interpreter, "-c", BLENDER_SCRIPT, *arguments], cwd=tmp_path, env=environment, check=True)
    for frame, expected_labels in enumerate(shot.labels, 1):
        alpha = cv2.imread(str(tmp_path / f"frame.{frame:04d}.png"), cv2.IMREAD_UNCHANGED)[..., 3]
        assert compute_iou(alpha > 127, expected_labels > 0) > 0.92
