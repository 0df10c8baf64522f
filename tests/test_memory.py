"""A call must free its memory when it returns, so that a program can process many shots."""

import gc

import pytest
from synthetic import make_shot
from vidseg import Stroke, TrackSettings, segment, stylize


@pytest.mark.parametrize("operation", ["learned", "classic", "painterly"])
def test_call_leaves_no_vidseg_object_in_reference_cycle(tmp_path, operation):
    shot = make_shot(frame_count=4)
    clip, strokes = shot.write_sequence(tmp_path / "plate"), [Stroke(1, "ball", shot.get_stroke_points(0))]

    def run_operation(output_directory):
        if operation == "painterly":
            stylize(clip, output_directory, operation)
        else:
            segment(clip, output_directory, strokes, settings=TrackSettings(operation, "draft"))

    run_operation(tmp_path / "first")  # Kernel compilation creates reference cycles on the first call.
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        run_operation(tmp_path / "second")
        gc.collect()
        cyclic_types = {str(type(item)) for item in gc.garbage if "'vidseg." in str(type(item))}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not cyclic_types
