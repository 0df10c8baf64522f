import numpy as np
import pytest
from vidseg import InputError
from vidseg.media.colour import ColourSpace, DisplayTransform, convert_to_float, encode_pq, encode_srgb
from vidseg.media.colour_config import ACES_1_STUDIO_CONFIG
from vidseg.media.colour_tags import detect_movie_colorspace


@pytest.mark.parametrize("name", ["S-Log3 S-Gamut3", "Rec.2100-PQ", "Rec.2100-HLG", "ADX10", "Rec.2020"])
def test_display_image_is_converted_at_full_depth(name):
    space = ColourSpace(name)
    codes = np.random.default_rng(0).integers(5000, 32000, (300, 500, 3), np.uint16)
    codes[:100] = codes[:100, :, :1]
    expected = 255 * encode_srgb(np.clip(space.convert_to_linear(convert_to_float(codes)), 0, 1))
    errors = np.abs(DisplayTransform(space).convert_to_display(codes) - expected)
    assert errors[:100].max() < 1.1  # Eight-bit input gives errors of up to 3 levels.
    assert errors.mean() < 0.3 and errors.max() < 8  # The largest errors are at the edge of the gamut.


def test_encode_pq_inverts_opencolorio():
    linear = np.float32([0.001, 0.18, 1, 10, 100]).reshape(1, -1, 1).repeat(3, axis=2)
    np.testing.assert_allclose(ColourSpace("Rec.2100-PQ").convert_to_linear(encode_pq(linear)), linear, 0.002)


@pytest.mark.parametrize(
    ("name", "blender_name"),
    [
        ("sRGB - Display", "sRGB"),
        ("sRGB Encoded Rec.709 (sRGB)", "sRGB"),
        ("Rec.2100-HLG - Display", "Rec.2100-HLG"),
        ("Linear P3-D65", "Linear DCI-P3 D65"),
    ],
)
def test_aces_name_equals_blender_space_but_keeps_its_stored_spelling(name, blender_name):
    assert ColourSpace(name) == ColourSpace(blender_name) != ColourSpace("ACEScg")
    assert ColourSpace(name).name == name


def test_tag_is_resolved_in_a_configuration_without_interop_ids(monkeypatch):
    monkeypatch.setenv("OCIO", ACES_1_STUDIO_CONFIG)
    assert detect_movie_colorspace((9, 18)) == "Rec.2100-HLG"


def test_unknown_name_error_suggests_a_known_name():
    with pytest.raises(InputError, match=r"ACEScx.*ACESc"):
        ColourSpace("ACEScx")
