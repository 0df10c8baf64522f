"""The order of drawing, as the engine and the strokes file receive it."""

from pathlib import Path

import numpy as np
import pytest
from synthetic import make_shot
from vidseg.storage.strokes_file import read_prompts

SELECTION = [(0.2, 0.5), (0.3, 0.5), (0.4, 0.5), (0.5, 0.5), (0.6, 0.5), (0.7, 0.5)]
REDRAWN = [(0.25, 0.4), (0.65, 0.4)]
CORRECTION = [(0.3, 0.2), (0.32, 0.2)]


class Editor:
    """Draws as VidSeg's brush does, on the object "ball" by default."""

    def __init__(self, bpy, import_addon):
        self.bpy, self.import_addon = bpy, import_addon

    @property
    def clip(self):
        clip = self.bpy.data.movieclips[0]
        self.import_addon("results.retiming").sync_clip(clip)
        return clip

    def create_stroke(self, frame, points, name="ball", **options):
        return self.import_addon(".engine.core.strokes").Stroke(frame, name, points, 0.01, **options)

    def draw(self, *arguments, **options):
        self.import_addon("clip.painting").paint_stroke(self.clip, self.create_stroke(*arguments, **options))

    def erase(self, frame, point):
        assert self.import_addon("clip.painting").erase_strokes(self.clip, self.create_stroke(frame, [point]))

    def build_request(self):
        return self.import_addon("clip.request_builder").build_request(self.clip, Path())

    def list_strokes(self):
        return [(stroke.frame, stroke.points[0]) for stroke in self.build_request().strokes]


@pytest.fixture
def editor(bpy, import_addon, open_clip):
    """A selection on frame 4, and then a correction on frame 1."""
    open_clip(make_shot(frame_count=5)).use_fake_user = True
    editor = Editor(bpy, import_addon)
    editor.draw(4, SELECTION)
    editor.draw(1, CORRECTION)
    return editor


def test_order_spans_layers_and_keys_and_survives_saving_renaming_and_retiming(
    bpy, editor, draw_stroke, tmp_path
):
    editor.draw(2, CORRECTION, "background", target="ball", kind="paint")
    mask = bpy.data.masks.new("key")
    layer = mask.layers.new()
    layer.invert = True
    spline = layer.splines.new()
    spline.points.add(2)
    spline.points.foreach_set("co", [0.1, 0.4, 0.2, 0.4, 0.2, 0.5])
    spline.use_cyclic = True
    bpy.context.scene.frame_set(3)
    bpy.ops.vidseg.mask_as_key(mask="key", object="ball")
    for frame in (5, 2):  # A script's strokes are recorded at each frame change.
        bpy.context.scene.frame_set(frame)
        draw_stroke(bpy.data.movieclips[0], "cup", frame, REDRAWN)
    editor.draw(1, REDRAWN)
    editor.clip.annotation.layers["ball"].info = "sphere"
    editor.clip.frame_start = 20
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))

    def check_prompts(strokes, keys):
        assert [(stroke.frame, stroke.object, stroke.kind, stroke.target) for stroke in strokes] == [
            (4, "sphere", "line", None),
            (1, "sphere", "line", None),
            (2, "Background", "paint", "sphere"),
            (5, "cup", "line", None),
            (2, "cup", "line", None),
            (1, "sphere", "line", None),
        ]
        assert [(key.frame, key.object, key.stroke_count) for key in keys] == [(3, "sphere", 3)]

    check_prompts(editor.build_request().strokes, editor.build_request().mask_keys)
    bpy.ops.vidseg.export_strokes(filepath=str(tmp_path / "strokes.json"))
    check_prompts(*read_prompts(tmp_path / "strokes.json"))
    editor.clip.annotation = None
    for _ in range(2):  # The second import adds nothing.
        bpy.ops.vidseg.import_strokes(filepath=str(tmp_path / "strokes.json"))
        check_prompts(editor.build_request().strokes, editor.build_request().mask_keys)


@pytest.mark.parametrize("frame", [4, 5])
def test_stroke_after_erasing_the_selection_selects(bpy, editor, frame):
    editor.draw(4, CORRECTION)
    editor.erase(4, SELECTION[0])
    with pytest.raises(RuntimeError, match="selected 'ball' on frame 4 was erased"):
        bpy.ops.vidseg.segment()
    editor.draw(frame, CORRECTION, kind="paint")
    editor.draw(frame, REDRAWN)
    assert editor.list_strokes()[:3] == [(frame, REDRAWN[0]), (1, CORRECTION[0]), (4, CORRECTION[0])]


def test_stroke_drawn_before_erasing_the_selection_selects(editor):
    editor.draw(4, REDRAWN)
    editor.erase(4, SELECTION[0])
    editor.draw(4, CORRECTION)
    assert editor.list_strokes() == [(4, REDRAWN[0]), (1, CORRECTION[0]), (4, CORRECTION[0])]


@pytest.mark.parametrize("is_tracked", [False, True])
def test_long_stroke_substitutes_until_selection_is_redrawn_or_tracked(import_addon, editor, is_tracked):
    editor.draw(2, REDRAWN)
    editor.erase(4, SELECTION[0])
    assert [frame for frame, _ in editor.list_strokes()] == [2, 1]
    if is_tracked:
        import_addon("jobs.tracking_tasks").create_tracking_task(editor.clip, [range(1, 6)])
    editor.draw(4, REDRAWN)
    assert [frame for frame, _ in editor.list_strokes()] == ([2, 1, 4] if is_tracked else [4, 2, 1])


def test_crossing_the_selection_leaves_it_whole_and_first(editor):
    editor.draw(4, [(0.45, 0.3), (0.45, 0.7)], "background")
    strokes = editor.build_request().strokes
    assert [stroke.frame for stroke in strokes] == [4, 1, 4] and strokes[0].points == tuple(SELECTION)


def test_fragments_from_blenders_eraser_keep_their_position_with_the_longest_first(import_addon, editor):
    clip, annotations = editor.clip, import_addon("clip.annotations")
    layer, clip_info = clip.annotation.layers[0], import_addon("clip.clip_info").get_clip_info(clip)
    strokes = annotations.find_frame(layer, 4).strokes
    strokes.remove(strokes[0])
    for points in (SELECTION[:2], SELECTION[3:]):
        annotations.add_stroke(layer, editor.create_stroke(4, points), clip_info)
    assert editor.list_strokes() == [(4, SELECTION[3]), (4, SELECTION[0]), (1, CORRECTION[0])]


def test_change_of_order_alone_changes_the_record(editor):
    editor.draw(2, CORRECTION)
    old_record = editor.build_request().record
    editor.erase(1, CORRECTION[0])
    editor.draw(1, CORRECTION)
    record = editor.build_request().record
    assert record.checksums == old_record.checksums and not record.has_same_prompts(old_record)
    assert type(record).from_json(record.to_json()).has_same_prompts(record)


def test_targeted_stroke_is_omitted_and_deleted_with_its_object(bpy, editor):
    editor.draw(2, REDRAWN, "cup")
    editor.draw(3, CORRECTION, "background", target="cup")
    editor.clip.vidseg.objects["cup"].use = False
    assert [frame for frame, _ in editor.list_strokes()] == [4, 1]
    layers = editor.clip.annotation.layers
    layers.active_index = layers.find("cup")
    bpy.ops.vidseg.remove_object()
    assert not np.any([len(frame.strokes) for frame in layers["Background"].frames])
