"""Create a small project with the checked-out release, through public interfaces only.

    python tests/compatibility/create_fixtures.py DIRECTORY

`version_1.tar.xz` is the output of commit 626fc6b, without the disposable `.vidseg/cache` directories.
Fixtures are never regenerated: a new format version gets a new archive.
"""

import os
import sys
import tempfile
from pathlib import Path

import vidseg
from vidseg.cli import main

sys.path.insert(0, str(Path(__file__).parents[1]))
from synthetic import make_shot

PLATE_MTIME_SECONDS = 1_700_000_000
BATCH_FILE = """version = 1

[defaults]
lock = "1001-1002"

[[shot]]
name = "fixture"
clip = "plate"
out = "results"
strokes = "strokes.json"
regions = true
style = "cartoon"
export = ["png16", "splines"]
"""


def create_results(project, shot):
    strokes = [
        vidseg.Stroke(1002, "ball", shot.get_stroke_points(1, 1)),
        vidseg.Stroke(1002, "disc", shot.get_stroke_points(1, 2), radius=0.01),
    ]
    vidseg.segment(project / "plate", project / "results", strokes)
    # The correction removes the left end of the ball on a later frame.
    x, y = shot.get_stroke_points(4, 1)[0]
    strokes.append(vidseg.Stroke(1005, "background", ((x - 0.04, y - 0.03), (x - 0.04, y + 0.03)), 0.01))
    vidseg.write_strokes(project / "strokes.json", strokes)
    (project / "shots.toml").write_text(BATCH_FILE)
    assert main(["batch", str(project / "shots.toml")]) == 0


def create_blend_file(project, repository):
    os.environ["BLENDER_USER_RESOURCES"] = str(repository)
    import bpy

    (repository / "vidseg").symlink_to(Path(__file__).resolve().parents[2], target_is_directory=True)
    bpy.context.preferences.extensions.repos.new(
        name="local", module="local", custom_directory=str(repository)
    )
    bpy.ops.preferences.addon_enable(module="bl_ext.local.vidseg")
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_as_mainfile(filepath=str(project / "shot.blend"))
    clip = bpy.data.movieclips.load(str(project / "plate" / "plate.1001.png"))
    clip.filepath, clip.frame_start = "//plate/plate.1001.png", 11
    bpy.ops.vidseg.import_strokes(filepath=str(project / "strokes.json"))
    clip.vidseg.soften = 0.5
    bpy.ops.vidseg.segment()
    bpy.ops.vidseg.lock_range(first=11, last=12)
    bpy.ops.vidseg.make_mask(object="ball")
    bpy.ops.vidseg.add_to_compositor()
    bpy.ops.vidseg.add_node()
    bpy.context.scene.compositing_node_group.nodes.active.node_tree.vidseg.cartoon.shading = 0.25
    bpy.ops.vidseg.bake()
    bpy.ops.wm.save_mainfile(compress=True)


if __name__ == "__main__":
    project = Path(sys.argv[1]).absolute()
    shot = make_shot(frame_count=6, size=(128, 96), object_count=2, speed=4)
    for path in shot.write_sequence(project / "plate", first_frame=1001).iterdir():
        os.utime(path, (PLATE_MTIME_SECONDS, PLATE_MTIME_SECONDS))
    create_results(project, shot)
    with tempfile.TemporaryDirectory() as repository:
        create_blend_file(project, Path(repository))
