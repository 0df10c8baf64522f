"""Under any sequence of an artist's actions, a locked matte never changes and no stale matte is current."""

import random
import shutil
from contextlib import nullcontext
from itertools import count

import numpy as np
import pytest
from synthetic import make_shot, read_matte
from vidseg.media.image_files import write_grey

FRAMES = range(1, 5)
LABELS = (1, 2)
WIDTH, HEIGHT = 64, 48
SHOTS = [make_shot(len(FRAMES), (WIDTH, HEIGHT), len(LABELS), seed=seed) for seed in (0, 1)]
STEP_COUNT = 60


def read_matte_files(root):
    return {path.relative_to(root): path.read_bytes() for path in root.glob("mattes/*/*.png")}


class Project:
    """Drives the operators, and keeps its own model of the inputs that each frame was segmented from."""

    def __init__(self, bpy, import_addon, draw_stroke, directory, rng):
        self.bpy, self.import_addon, self.draw_stroke = bpy, import_addon, draw_stroke
        self.directory, self.rng, self.numbers = directory, rng, count(1)
        SHOTS[0].write_sequence(directory / "plate")
        bpy.ops.wm.save_as_mainfile(filepath=str(directory / "shot.blend"))
        self.clip = bpy.data.movieclips.load(str(directory / "plate/plate.0001.png"))
        self.clip.vidseg.method = "CLASSIC"
        self.shot_index, self.names, self.strokes = 0, {}, {}  # The last two are by label.
        self.segmented_inputs = {}  # By frame.
        self.locked_mattes = {}  # By frame: the content of each matte when it was locked or painted.
        self.painted_frames = set()  # Those that no run has found yet.
        self.original_files = {}  # By result directory that a copy started from.
        for label in LABELS:
            self.add_stroke(label)
        self.segment_range(FRAMES)

    @property
    def results(self):
        return self.import_addon("results.directories").find_result_directory(self.clip)

    @property
    def status(self):
        return self.import_addon("results.status").get_status(self.clip)

    def get_inputs(self):
        return self.shot_index, self.clip.vidseg.grow, list(self.strokes.items())

    def read_mattes(self, frame):
        return sorted(path.read_bytes() for path in self.results.root.glob(f"mattes/*/*.{frame:04d}.png"))

    def sync_clip(self):
        self.import_addon("results.retiming").sync_clip(self.clip)  # The interface's timer does this.

    def add_stroke(self, label=None):
        label, frame = label or self.rng.choice(LABELS), self.rng.choice(FRAMES)
        name = self.names.setdefault(label, f"object {next(self.numbers)}")
        # No two strokes are equal, because a layer's first stroke identifies it when it is renamed.
        points = np.add(SHOTS[0].get_stroke_points(frame - 1, label), next(self.numbers) * 1e-6)
        self.draw_stroke(self.clip, name, frame, points)
        self.strokes[label] = (*self.strokes.get(label, ()), (frame, points.tolist()))
        self.sync_clip()

    def segment_range(self, frames):
        self.bpy.ops.vidseg.track_range(clip=self.clip.name, first=frames[0], last=frames[-1])
        status = self.status
        self.painted_frames -= status.locked
        assert status.solved.issuperset(frames) and self.painted_frames.isdisjoint(frames)
        for frame in status.solved - self.locked_mattes.keys():
            # The run may find that other frames are unaffected by new strokes, but by no other change.
            assert frame in frames or self.segmented_inputs[frame][:2] == self.get_inputs()[:2]
            self.segmented_inputs[frame] = self.get_inputs()
            for label, strokes in self.strokes.items():
                matte = read_matte(self.results.matte_path(self.names[label], frame))
                centres = (points[2] for stroke_frame, points in strokes if stroke_frame == frame)
                assert all(matte[int(y * HEIGHT), int(x * WIDTH)] > 127 for x, y in centres)

    def segment_all_frames(self):
        self.segment_range(FRAMES)

    def segment_some_frames(self):
        first, last = sorted(self.rng.choices(FRAMES, k=2))
        self.segment_range(range(first, last + 1))

    def lock_frame(self):
        frame, status = self.rng.choice(FRAMES), self.status
        has_preview = frame in status.changed - status.locked
        with pytest.raises(RuntimeError, match="press Segment") if has_preview else nullcontext():
            self.bpy.ops.vidseg.lock_range(clip=self.clip.name, first=frame, last=frame)
            self.locked_mattes.setdefault(frame, self.read_mattes(frame))
            self.painted_frames.discard(frame)

    def unlock_frame(self):
        frame = self.rng.choice(sorted(self.locked_mattes) or FRAMES)
        self.bpy.ops.vidseg.lock_range(clip=self.clip.name, first=frame, last=frame, lock=False)
        self.locked_mattes.pop(frame, None)
        self.painted_frames.discard(frame)

    def paint_matte(self):
        frame = self.rng.choice(FRAMES)
        path = self.results.matte_path(self.results.objects()[0].name, frame)
        if frame not in self.locked_mattes and path.exists() and self.results.root not in self.original_files:
            write_grey(path, np.full((HEIGHT, WIDTH), next(self.numbers) % 100 + 1, np.uint8))
            self.locked_mattes[frame], self.segmented_inputs[frame] = [path.read_bytes()], None
            self.painted_frames.add(frame)

    def rename_object(self):
        label = self.rng.choice(list(self.names))
        layer = self.clip.annotation.layers[self.names[label]]
        layer.info = self.names[label] = f"renamed {next(self.numbers)}"
        self.sync_clip()

    def delete_object(self):
        if len(self.names) > 1:
            label, layers = self.rng.choice(LABELS), self.clip.annotation.layers
            layers.active_index = layers.find(self.names.pop(label))
            self.bpy.ops.vidseg.remove_object(clip=self.clip.name)
            del self.strokes[label]

    def copy_clip_or_file(self):
        bpy, name = self.bpy, self.clip.name
        self.clip.use_fake_user = True
        if self.rng.random() < 0.7:  # Opening a file restarts the worker, which is slow.
            self.clip = self.clip.copy()
        else:
            bpy.ops.wm.save_mainfile()
            path = shutil.copy(bpy.data.filepath, self.directory / f"copy {next(self.numbers)}.blend")
            bpy.ops.wm.open_mainfile(filepath=str(path))
            self.clip = bpy.data.movieclips[name]
        self.original_files[self.results.root] = read_matte_files(self.results.root)

    def change_settings(self):
        self.clip.vidseg.grow = 1 - self.clip.vidseg.grow

    def replace_footage(self):
        self.shot_index = 1 - self.shot_index
        SHOTS[self.shot_index].write_sequence(self.directory / "plate")

    def export_mattes(self):
        status, path = self.status, self.directory / f"delivery {next(self.numbers)}"
        expected_mattes = list(map(self.read_mattes, FRAMES))
        with pytest.raises(RuntimeError, match="stale") if status.stale else nullcontext():
            self.bpy.ops.vidseg.export(clip=self.clip.name, format="png8", path=str(path))
            assert {directory.name for directory in path.iterdir()} == set(self.names.values())
        assert list(map(self.read_mattes, FRAMES)) == expected_mattes

    def check_invariants(self):
        status = self.status
        assert status.locked == self.locked_mattes.keys() - self.painted_frames
        for frame, expected_mattes in self.locked_mattes.items():
            assert set(expected_mattes) <= set(self.read_mattes(frame))
        for frame in status.solved - self.locked_mattes.keys():
            assert self.segmented_inputs[frame] == self.get_inputs()
        for root, expected_files in self.original_files.items():
            assert read_matte_files(root) == expected_files


ACTIONS = [
    Project.add_stroke,
    Project.segment_all_frames,
    Project.segment_some_frames,
    Project.lock_frame,
    Project.unlock_frame,
    Project.paint_matte,
    Project.rename_object,
    Project.delete_object,
    Project.copy_clip_or_file,
    Project.change_settings,
    Project.replace_footage,
    Project.export_mattes,
]


@pytest.mark.parametrize("seed", range(3))
def test_locked_mattes_never_change_and_stale_mattes_are_never_current(
    bpy, import_addon, draw_stroke, tmp_path, seed
):
    rng = random.Random(seed)
    project = Project(bpy, import_addon, draw_stroke, tmp_path, rng)
    for action in rng.choices(ACTIONS, k=STEP_COUNT):
        print(action.__name__)  # pytest shows the sequence if the test fails.
        action(project)
        project.check_invariants()
