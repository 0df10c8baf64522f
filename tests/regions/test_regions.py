import cv2
import numpy as np
import pytest
from synthetic import Shot, compute_iou, make_shot
from vidseg import MaskKey, RegionSettings, Stroke, TrackSettings, find_regions, segment
from vidseg.media.image_files import read_grey, write_indexed


def compute_id_maps(shot, directory, **options):
    """Run `find_regions` on `shot` under `directory`, and return each frame's region ids."""
    results = find_regions(shot.write_sequence(directory / "plate"), directory / "out", **options)
    return [read_grey(results.regions_path(index + 1)) for index in range(len(shot.images))]


def create_disc_shot(frame_count, visible_indices=None):
    """Return a shot of a disc that moves over a background of two flat colours."""
    shot = Shot([], [], [])
    for index in range(frame_count):
        image = np.full((120, 160, 3), (60, 110, 200), np.uint8)
        image[80:] = (80, 160, 60)
        labels = np.zeros((120, 160), np.uint8)
        if visible_indices is None or index in visible_indices:
            image[cv2.circle(labels, (40 + 3 * index, 50), 20, 1, -1) > 0] = (230, 60, 40)
        shot.images.append(image)
        shot.labels.append(labels)
    return shot


def find_dominant_id(ids, mask):
    return np.bincount(ids[mask]).argmax()


def compute_min_iou(id_maps, region_id, shot):
    """Return the lowest IoU, over all frames, between region `region_id` and the shot's object."""
    frames = zip(id_maps, shot.labels, strict=True)
    return min(compute_iou(ids == region_id, labels > 0) for ids, labels in frames)


def test_moving_region_keeps_its_id_and_shape(tmp_path):
    shot = create_disc_shot(10)
    id_maps = compute_id_maps(shot, tmp_path)
    disc_id = find_dominant_id(id_maps[0], shot.labels[0] > 0)
    assert id_maps[0].dtype == np.uint16
    assert len(np.unique(id_maps)) == 3
    assert compute_min_iou(id_maps, disc_id, shot) > 0.95


def test_new_object_has_region_from_first_frame_and_same_id_after_reappearing(tmp_path):
    shot = create_disc_shot(24, visible_indices=[*range(3, 9), *range(16, 24)])
    id_maps = compute_id_maps(shot, tmp_path)
    disc_id = find_dominant_id(id_maps[5], shot.labels[5] > 0)
    assert compute_min_iou(id_maps, disc_id, shot) > 0.9


def test_stroke_merges_crossed_regions(tmp_path):
    stroke = Stroke(1, "merge", [(0.9, 0.5), (0.9, 0.9)])
    id_maps = compute_id_maps(create_disc_shot(6), tmp_path, strokes=[stroke])
    assert all(ids[10, 150] == ids[110, 150] != ids[50, 47] for ids in id_maps)


def test_scene_cut_assigns_new_ids(tmp_path):
    shot = create_disc_shot(3)
    shot.images += make_shot(frame_count=3, size=(160, 120)).images
    id_maps = compute_id_maps(shot, tmp_path)
    assert not set(np.unique(id_maps[:3])) & set(np.unique(id_maps[3:]))


def test_regions_do_not_cross_tracked_object_border(tmp_path):
    shot = create_disc_shot(1)
    half_disc = shot.labels[0] * (np.arange(160) < 40)
    write_indexed(tmp_path / "key.png", half_disc)
    segment(
        shot.write_sequence(tmp_path / "plate"),
        tmp_path / "out",
        masks=[MaskKey(1, tmp_path / "key.png")],
        settings=TrackSettings("classic"),
    )
    (ids,) = compute_id_maps(shot, tmp_path)
    assert not set(ids[half_disc > 0]) & set(ids[half_disc == 0])


def test_higher_detail_increases_region_count(tmp_path):
    shot = make_shot(frame_count=1, size=(320, 240))
    coarse_count, fine_count = (
        len(np.unique(compute_id_maps(shot, tmp_path, settings=RegionSettings(detail))))
        for detail in (0.2, 0.9)
    )
    assert fine_count > 2 * coarse_count


def test_region_count_stays_bounded_over_1000_frames(tmp_path):
    id_maps = compute_id_maps(make_shot(frame_count=1000, size=(64, 48), object_count=2), tmp_path)
    region_counts = [len(np.unique(ids)) for ids in id_maps]
    assert max(region_counts[500:]) < 1.5 * max(region_counts[:100])


@pytest.mark.parametrize(
    "chunks",
    [
        [range(1, 5), range(5, 13)],
        [range(9, 13), range(1, 9)],
        [range(5, 9), range(9, 13), range(1, 5)],
        [range(1, 4), range(10, 13), range(4, 10), range(1, 13)],
    ],
)
def test_adjoining_ranges_keep_region_ids_and_merges(tmp_path, chunks):
    shot = create_disc_shot(12)
    clip = shot.write_sequence(tmp_path / "plate")
    strokes = [Stroke(chunks[0][0], "merge", [(0.9, 0.5), (0.9, 0.9)])]
    for frames in chunks:
        results = find_regions(clip, tmp_path / "out", frames=frames, strokes=strokes)
    id_maps = [read_grey(results.regions_path(frame)) for frame in range(1, 13)]
    assert len(np.unique(id_maps)) == 2
    assert compute_min_iou(id_maps, find_dominant_id(id_maps[0], shot.labels[0] > 0), shot) > 0.95
    assert results.read()["progress"]["regions"] == {"analysed": [1, 12], "scenes": [1]}


@pytest.mark.parametrize("first_frames", [range(1, 3), range(1, 4), range(4, 7), range(5, 7)])
def test_continued_analysis_assigns_new_ids_after_scene_cut(tmp_path, first_frames):
    shot = create_disc_shot(3)
    shot.images += make_shot(frame_count=3, size=(160, 120)).images
    clip = shot.write_sequence(tmp_path / "plate")
    for frames in (first_frames, range(2, 7) if 1 in first_frames else range(1, 6)):
        results = find_regions(clip, tmp_path / "out", frames=frames)
    id_maps = [read_grey(results.regions_path(frame)) for frame in range(1, 7)]
    assert not set(np.unique(id_maps[:3])) & set(np.unique(id_maps[3:]))
    assert results.read()["progress"]["regions"]["scenes"] == [1, 4]


@pytest.mark.parametrize("pattern", ["*/summary.json", "*/2.png", "*.json"])
@pytest.mark.parametrize("content", [None, b"", b'{"scenes": [], "merges": [], "parts": [1]}'])
def test_damaged_analysis_is_recomputed(tmp_path, pattern, content):
    """A `content` of None truncates the file."""
    clip, chunks = create_disc_shot(4).write_sequence(tmp_path / "plate"), (range(1, 3), range(3, 5))
    for frames in chunks:
        results = find_regions(clip, tmp_path / "out", frames=frames)
    expected = {path: path.read_bytes() for path in map(results.regions_path, range(1, 5))}
    damaged_paths = list(results.work_path("regions").glob(pattern))
    assert damaged_paths
    for path in damaged_paths:
        path.write_bytes(path.read_bytes()[:-20] if content is None else content)
    results.remove(results.root / "regions")
    for frames in reversed(chunks):
        find_regions(clip, results, frames=frames)
    assert {path: path.read_bytes() for path in expected} == expected
