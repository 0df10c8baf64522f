from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from vidseg.media.timecode import offset_timecode

NTSC = Fraction(30000, 1001)


@pytest.mark.parametrize(
    ("timecode", "frame_offset", "rate", "expected"),
    [
        ("14:23:07:11", 13, Fraction(24000, 1001), "14:23:08:00"),
        ("00:00:00:00", 1001, 24, "00:00:41:17"),
        ("00:00:00:00", -1, 25, "23:59:59:24"),
        ("00:00:59:29", 1, NTSC, "00:01:00:00"),
        ("00:00:59;29", 1, NTSC, "00:01:00;02"),
        ("00:09:59;29", 1, NTSC, "00:10:00;00"),
        ("00:00:00;00", 107892, NTSC, "01:00:00;00"),
        ("00:00:59;59", 1, 2 * NTSC, "00:01:00;04"),
        ("01:00:00;00", 0, 25, "01:00:00:00"),
    ],
)
def test_offset_timecode_gives_smpte_values(timecode, frame_offset, rate, expected):
    assert offset_timecode(timecode, frame_offset, rate) == expected


@given(st.integers(0, 200_000), st.integers(-4000, 4000))
def test_drop_frame_offsets_add(first_offset, second_offset):
    intermediate = offset_timecode("00:00:00;00", first_offset, NTSC)
    expected = offset_timecode("00:00:00;00", first_offset + second_offset, NTSC)
    assert offset_timecode(intermediate, second_offset, NTSC) == expected
