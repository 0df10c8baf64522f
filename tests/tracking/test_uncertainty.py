import numpy as np
from vidseg.tracking.uncertainty import MaskSummary, score_frames


def test_missing_limb_and_uncertain_frame_rank_first_on_growing_object():
    rng = np.random.default_rng(0)
    areas, uncertainties = 5000 * 1.03 ** np.arange(40), rng.normal(0.1, 0.005, 40)
    areas[12] *= 0.8
    uncertainties[30] = 0.25
    scores = score_frames(
        {frame + 100: MaskSummary(uncertainties[frame], areas[frame]) for frame in range(40)}
    )
    assert set(sorted(scores, key=scores.get)[-2:]) == {112, 130}


def test_constant_or_absent_object_has_no_doubtful_frame():
    for area in (0, 500):
        assert score_frames(dict.fromkeys(range(3), MaskSummary(0.1, area))) == {0: 0, 1: 0, 2: 0}
