import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from vidseg.media import png
from vidseg.media.image_files import write_indexed


@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from([(png.GREY, ()), (png.RGB, (3,)), (png.RGBA, (4,))]),
    st.sampled_from([np.uint8, np.uint16]),
)
def test_encoded_png_is_deterministic_and_decodes_with_libpng(height, width, layout, dtype):
    colour_type, channel_shape = layout
    values = np.random.default_rng(width).integers(0, 2**16, (height, 2 * width, *channel_shape))
    pixels = values.astype(dtype)[:, ::2]  # Not contiguous.
    data = png.encode_image(pixels, colour_type, b"")
    decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if channel_shape:
        decoded = decoded[..., [2, 1, 0, 3][: channel_shape[0]]]  # From BGR(A) to RGB(A).
    assert np.array_equal(decoded, pixels)
    assert data == png.encode_image(pixels.copy(), colour_type, b"")


def test_indexed_png_decodes_with_pillow_and_has_voc_palette(tmp_path):
    labels = np.arange(256, dtype=np.uint8).reshape(8, 32)
    write_indexed(tmp_path / "labels.png", labels)
    with Image.open(tmp_path / "labels.png") as image:
        assert image.mode == "P" and np.array_equal(image, labels)
        assert image.getpalette()[:9] == [0, 0, 0, 128, 0, 0, 0, 128, 0]
