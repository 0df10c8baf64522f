import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mutations import mutate_document
from vidseg import InputError, MaskKey, Stroke, read_prompts, read_strokes, write_strokes
from vidseg.core import limits
from vidseg.core.strokes import check_strokes, intersects_image

ENTRY = {"frame": 39, "object": "bär 熊", "points": [[0.27, 0.87], [0.31, 0.52]]}
MASK_ENTRY = {"frame": 39, "object": "a", "mask": "masks/a.png", "role": "garbage"}
DOCUMENT = {
    "version": 2,
    "strokes": [
        ENTRY,
        MASK_ENTRY,
        {**ENTRY, "object": "Background", "radius": 0.01, "kind": "box", "target": "a"},
    ],
}
STROKE = Stroke(39, "bär 熊", ((0.27, 0.87), (0.31, 0.52)))

POINT_STRATEGY = st.tuples(st.floats(-2, 3), st.floats(-2, 3))
STROKE_STRATEGY = st.builds(
    Stroke,
    frame=st.integers(-(10**6), 10**6),
    object=st.text('ab "\\/.熊é', min_size=1).filter(str.strip),
    points=st.lists(POINT_STRATEGY, min_size=3, max_size=6),
    radius=st.floats(0, 1),
    kind=st.sampled_from(["line", "lasso", "box", "paint"]),
)


@pytest.fixture(scope="module")
def strokes_path(tmp_path_factory):
    return tmp_path_factory.mktemp("strokes") / "strokes.json"


def encode_document(entry):
    return json.dumps({"version": 1, "strokes": [entry]})


@given(st.lists(STROKE_STRATEGY, max_size=4))
@settings(max_examples=40)
def test_strokes_file_round_trips(strokes_path, strokes):
    write_strokes(strokes_path, strokes)
    assert read_strokes(strokes_path) == strokes


@pytest.mark.parametrize(
    ("stroke", "expected_version"),
    [(STROKE, 1), (replace(STROKE, kind="paint"), 2), (replace(STROKE, object="background", target="a"), 2)],
)
def test_file_is_written_in_the_lowest_version_that_has_its_features(strokes_path, stroke, expected_version):
    write_strokes(strokes_path, [stroke])
    assert json.loads(strokes_path.read_bytes())["version"] == expected_version
    assert read_strokes(strokes_path) == [stroke]


def test_masks_keep_their_order_among_strokes_and_move_with_the_file(tmp_path):
    def list_keys(directory):
        return [
            MaskKey(1, directory / "masks/labels.png"),
            MaskKey(-2, directory / "masks/bär.png", "a", stroke_count=1),
            MaskKey(3, directory / "shape.png", "a", "holdout", 2),
        ]

    (tmp_path / "local").mkdir()
    write_strokes(tmp_path / "local/strokes.json", [STROKE] * 2, list_keys(tmp_path / "local")[::-1])
    path = (tmp_path / "local").rename(tmp_path / "farm") / "strokes.json"
    assert read_prompts(path) == ([STROKE] * 2, list_keys(tmp_path / "farm"))
    assert [key.stroke_count for key in read_prompts(path, path)[1]] == [0, 1, 2, 2, 3, 4]


@pytest.mark.parametrize("stroke_count", [-1, 1.5, "2", True, float("nan"), float("inf")])
def test_invalid_stroke_count_is_rejected(stroke_count):
    with pytest.raises(InputError, match="non-negative integer"):
        MaskKey(1, "a.png", stroke_count=stroke_count)


@given(mutate_document(DOCUMENT))
def test_mutated_document_parses_or_raises_one_line_error_with_path(strokes_path, document):
    strokes_path.write_text(json.dumps(document))
    try:
        strokes, masks = read_prompts(strokes_path)
    except InputError as error:
        assert str(strokes_path) in str(error) and "\n" not in str(error)
    else:
        assert len(strokes) + len(masks) == len(document["strokes"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_file_with_crlf_tabs_and_any_unicode_encoding_is_read(strokes_path, encoding):
    text = json.dumps({"version": 1, "strokes": [ENTRY]}, indent="\t", ensure_ascii=False)
    strokes_path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_strokes(strokes_path) == [STROKE]


@pytest.mark.parametrize(
    "overrides",
    [
        {"frame": 39.0},
        {"object": " ba\u0308r 熊 "},
        {"radius": None},
        {"kind": " Line"},
        {"author": "another tool"},
    ],
)
def test_equivalent_entries_are_normalized(strokes_path, overrides):
    strokes_path.write_text(encode_document(ENTRY | overrides))
    assert read_strokes(strokes_path) == [STROKE]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "is not valid JSON"),
        (encode_document(ENTRY)[:-9], "is not valid JSON"),
        ("[" * 100_000, "is not valid JSON"),
        ("[]", '"version" is missing'),
        ('{"version": 3, "strokes": []}', "newer VidSeg"),
        ('{"version": 1, "strokes": [], "strokes": []}', "appears twice"),
        (encode_document(ENTRY | {"raduis": 0.1}), 'use "radius"'),
        (encode_document(ENTRY | {"frame": 1.5}), "use an integer"),
        (encode_document(ENTRY | {"frame": True}), "use an integer"),
        (encode_document(ENTRY | {"points": []}), "has 0 points"),
        (encode_document(ENTRY | {"points": [0.1, 0.2]}), "list of pairs"),
        (encode_document(ENTRY | {"points": [[float("nan"), 0]]}), "not a position near"),
        (encode_document(ENTRY | {"radius": 12}), "fraction of the image width"),
        (encode_document(ENTRY | {"kind": "lasso"}), "at least 3"),
        (encode_document(ENTRY | {"object": " "}), "non-empty string"),
        (encode_document(ENTRY | {"target": "cup"}), "remove the target"),
        (encode_document(MASK_ENTRY), "also lists masks"),
        (encode_document(MASK_ENTRY | {"mask": 3}), "use a path"),
        (encode_document(MASK_ENTRY | {"role": "core"}), "key, garbage, holdout"),
        (encode_document(MASK_ENTRY | {"object": None}), "has no object"),
        (encode_document(MASK_ENTRY | {"object": "Background"}), "reserved name"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_file_error_states_the_cause(strokes_path, text, expected_message):
    strokes_path.write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_strokes(strokes_path)


def test_stroke_from_numpy_values_has_same_hash():
    assert hash(Stroke(np.int64(39), "bär 熊", np.array(ENTRY["points"]))) == hash(STROKE)


@pytest.mark.parametrize(
    ("kind", "points", "expected"),
    [
        ("line", [(-1, 0.5), (2, 0.5)], True),
        ("line", [(-0.5, 0.2), (0.2, -0.5)], False),
        ("line", [(-1, -1), (2, -1), (2, 2), (-1, 2)], False),
        ("lasso", [(-1, -1), (2, -1), (2, 2), (-1, 2)], True),
        ("box", [(-0.5, 0.2), (0.2, -0.5)], True),
        ("box", [(1.1, 0), (2, 1)], False),
    ],
)
def test_intersects_image_for_each_stroke_kind(kind, points, expected):
    assert intersects_image(Stroke(1, "a", points, kind=kind)) == expected


@given(POINT_STRATEGY, POINT_STRATEGY)
def test_line_with_sample_inside_image_intersects_it(start, end):
    samples = np.linspace(start, end, 50)
    if ((samples > 1e-6) & (samples < 1 - 1e-6)).all(axis=1).any():
        assert intersects_image(Stroke(1, "a", [start, end]))


@pytest.mark.parametrize(
    ("strokes", "expected_message"),
    [
        ([Stroke(11, "a", [(0.5, 0.5)])], "from 1 to 10"),
        ([Stroke(1, "a", [(320, 240)])], "not as pixels"),
        ([Stroke(1, name, [(0.5, 0.5)]) for name in ("Dog", "dog")], "letter case"),
        ([Stroke(1, f"o{index}", [(0.5, 0.5)]) for index in range(limits.MAX_OBJECTS + 1)], "256 objects"),
        ([Stroke(1, "a", [(0.5, 0.5)] * 1000)] * 1001, "stroke points exceed the limit"),
    ],
)
def test_check_strokes_rejects_invalid_strokes(strokes, expected_message):
    with pytest.raises(InputError, match=expected_message):
        check_strokes(strokes, range(1, 11))
