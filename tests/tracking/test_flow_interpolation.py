from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from synthetic import Shot, create_texture
from vidseg import open_plate
from vidseg.core.mask_logits import MaskLogits
from vidseg.tracking.learned.flow_interpolation import FlowInterpolator, _remove_unconfirmed_components
from vidseg.tracking.learned.quality import QUALITY_PRESETS
from vidseg.tracking.unique_frames import UniqueFrames


def test_thin_object_is_interpolated_against_opposite_background_motion(tmp_path):
    """The cross has the same luma as the background, so only its colour distinguishes it."""
    texture = create_texture(np.random.default_rng(0), (240, 160), (90, 130, 110), 25)
    background = texture.clip(0, 255).astype(np.uint8)
    expected_masks, images = [], []
    for frame in range(5):
        x = 90 + 4 * frame
        lines = np.array([[(x - 30, 40), (x + 30, 120)], [(x + 30, 40), (x - 30, 120)]])
        cross = cv2.polylines(np.zeros((160, 240), np.uint8), lines, False, 1, 5) > 0
        expected_masks.append(cross)
        shifted_background = np.roll(background, -4 * frame, axis=1)
        images.append(np.where(cross[..., None], np.uint8((220, 70, 90)), shifted_background))
    start_mask, end_mask = MaskLogits.from_mask(expected_masks[0]), MaskLogits.from_mask(expected_masks[4])
    box, preset = start_mask.box.compute_union(end_mask.box), QUALITY_PRESETS["standard"]
    clip = Shot(images, [], []).write_sequence(tmp_path / "plate")
    with open_plate(clip) as plate, ThreadPoolExecutor(1) as executor:
        unique_frames = UniqueFrames(plate)
        interpolator = FlowInterpolator(unique_frames, box, preset, range(5), start_mask, executor)
        interpolated = interpolator.interpolate_masks(range(5), start_mask, end_mask)
    assert list(interpolated) == [1, 2, 3]
    for frame, (mask, _) in interpolated.items():
        foreground = mask.resample_to(unique_frames.box) > 0
        assert (foreground & expected_masks[frame]).sum() / (foreground | expected_masks[frame]).sum() > 0.85


def test_unconfirmed_component_is_removed_unless_all_are_unconfirmed():
    logits = np.full((40, 60), -4, np.float32)
    logits[5:30, 5:25] = logits[10:20, 40:50] = 4
    main_component = (logits > 0) & (np.arange(60) < 30)
    agreement_mask = main_component & (np.arange(60) > 10)
    assert ((_remove_unconfirmed_components(logits, agreement_mask) > 0) == main_component).all()
    assert (_remove_unconfirmed_components(logits, np.zeros_like(main_component)) == logits).all()
