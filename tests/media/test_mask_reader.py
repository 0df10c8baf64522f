import cv2
import numpy as np
import pytest
from media.sample_files import create_image, write_image
from PIL import Image
from vidseg import InputError
from vidseg.media.image_files import write_grey, write_indexed, write_rgb
from vidseg.media.mask_reader import read_mask_image
from vidseg.media.png import VOC_PALETTE

LABELS = np.zeros((64, 96), np.uint8)
LABELS[16:48, 8:40], LABELS[32:, 56:88] = 1, 2
SHAPE = (LABELS > 0).astype(np.uint8)
FEATHERED = cv2.GaussianBlur(255 * SHAPE, (0, 0), 2)
BLACK, WHITE, RED, GREEN = (0, 0, 0, 255), (255,) * 4, (255, 0, 0, 255), (0, 255, 0, 255)
CLEAR = (0, 0, 0, 0)


def paint_mask(directory, *colours):
    """Write `LABELS` with `colours` for the background and the objects. The last colour is repeated."""
    write_rgb(directory / "mask.png", np.uint8(colours).take(LABELS, axis=0, mode="clip"))
    return directory / "mask.png"


@pytest.mark.parametrize(
    "colours",
    [
        (BLACK, WHITE),
        (BLACK, RED),
        (WHITE, RED),
        (GREEN, WHITE),
        (GREEN, RED),
        ((60, 60, 60, 255), (200, 200, 200, 255)),
        (CLEAR, BLACK),
        (CLEAR, RED),
    ],
)
def test_single_colour_gives_the_shape(tmp_path, colours):
    mask_image = read_mask_image(paint_mask(tmp_path, *colours))
    assert np.array_equal(mask_image.labels, SHAPE)
    assert not mask_image.is_indexed and mask_image.alpha is None


@pytest.mark.parametrize(
    ("colours", "expected_message"),
    [
        ((WHITE, BLACK), "dark shape on a light background"),
        ((CLEAR, RED, GREEN), "2 foreground colours"),
        ((WHITE, RED, GREEN), "2 foreground colours"),
        ((BLACK, RED, GREEN), "2 foreground colours"),
    ],
)
def test_ambiguous_image_is_refused(tmp_path, colours, expected_message):
    with pytest.raises(InputError, match=rf"mask\.png.*{expected_message}"):
        read_mask_image(paint_mask(tmp_path, *colours))


def test_known_white_on_black_mask_may_surround_the_background(tmp_path):
    mask_image = read_mask_image(paint_mask(tmp_path, WHITE, BLACK), is_white_on_black=True)
    assert np.array_equal(mask_image.labels, 1 - SHAPE)


def test_black_on_a_clear_layer_erases_white(tmp_path):
    assert np.array_equal(read_mask_image(paint_mask(tmp_path, CLEAR, WHITE, BLACK)).labels, LABELS == 1)


@pytest.mark.parametrize(("colour", "expected"), [(BLACK, 0), (WHITE, 1)])
def test_uniform_image_is_empty_or_full(tmp_path, colour, expected):
    assert (read_mask_image(paint_mask(tmp_path, colour)).labels == expected).all()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "uint32", "float32"])
@pytest.mark.parametrize("labels", [SHAPE, LABELS], ids=["binary", "two objects"])
def test_small_integers_in_tiff_are_labels(tmp_path, dtype, labels):
    path = write_image(tmp_path / "mask.tif", dtype.replace("float32", "float"), pixels=labels.astype(dtype))
    mask_image = read_mask_image(path)
    assert np.array_equal(mask_image.labels, labels) and mask_image.is_indexed == (labels is LABELS)


@pytest.mark.parametrize("labels", [LABELS, 2 * (LABELS == 2), 0 * LABELS], ids=["both", "second", "none"])
def test_indexed_png_is_indexed_even_if_objects_are_absent(tmp_path, labels):
    write_indexed(tmp_path / "mask.png", labels)
    mask_image = read_mask_image(tmp_path / "mask.png")
    assert np.array_equal(mask_image.labels, labels) and mask_image.is_indexed and mask_image.alpha is None


def test_voc_colours_are_labels(tmp_path):
    mask_image = read_mask_image(paint_mask(tmp_path, *VOC_PALETTE[:3]))
    assert np.array_equal(mask_image.labels, LABELS) and mask_image.is_indexed


def test_palette_whose_first_colour_is_the_shape_is_not_indexed(tmp_path):
    image = Image.fromarray(1 - SHAPE).convert("P")
    image.putpalette([*RED[:3], *WHITE[:3]])
    image.save(tmp_path / "mask.png")
    mask_image = read_mask_image(tmp_path / "mask.png")
    assert np.array_equal(mask_image.labels, SHAPE) and not mask_image.is_indexed


@pytest.mark.parametrize("kind", ["grey", "cut-out", "red on white", "exr", "jpeg"])
def test_feathered_mask_keeps_its_alpha(tmp_path, kind):
    path = tmp_path / {"exr": "mask.exr", "jpeg": "mask.jpg"}.get(kind, "mask.png")
    if kind == "grey":
        write_grey(path, FEATHERED)
    elif kind == "cut-out":
        write_rgb(path, np.dstack([create_image(), FEATHERED]))
    elif kind == "red on white":
        write_rgb(path, np.dstack([np.full_like(FEATHERED, 255), ~FEATHERED, ~FEATHERED]))
    else:
        write_image(path, "float", pixels=FEATHERED / np.float32(255))
    mask_image = read_mask_image(path)
    np.testing.assert_allclose(mask_image.alpha, FEATHERED / 255, atol=0.1 if kind == "jpeg" else 1e-6)
    assert not mask_image.alpha[FEATHERED == 0].any()
    assert np.array_equal(mask_image.labels, mask_image.alpha > 0.5) and not mask_image.is_indexed


def test_photograph_is_refused(tmp_path):
    write_rgb(tmp_path / "mask.png", cv2.GaussianBlur(create_image()[16:, :48].copy(), (0, 0), 3))
    with pytest.raises(InputError, match="is not a mask"):
        read_mask_image(tmp_path / "mask.png")
