"""SMPTE timecode arithmetic. A semicolon before the frame field marks drop-frame timecode."""

import re
from fractions import Fraction

ZERO_TIMECODE = "00:00:00:00"
TIMECODE_PATTERN = re.compile(r"([0-9]{1,2}):([0-9]{2}):([0-9]{2})([:;.])([0-9]{2,3})")
MINUTES_PER_DAY = 24 * 60


def offset_timecode(timecode: str, frame_offset: int, rate: Fraction) -> str:
    """Return the timecode `frame_offset` frames after `timecode`, which matches `TIMECODE_PATTERN`."""
    match = TIMECODE_PATTERN.fullmatch(timecode)
    assert match
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    nominal_rate = max(1, round(rate))
    # Drop-frame timecode skips this many numbers at the start of each minute, except every tenth minute.
    drop_count = nominal_rate // 15 if match[4] != ":" and nominal_rate % 30 == 0 else 0

    def count_frames(minute_count: int) -> int:
        return minute_count * 60 * nominal_rate - drop_count * (minute_count - minute_count // 10)

    index = count_frames(60 * hours + minutes) + seconds * nominal_rate + frames + frame_offset
    tens, remainder = divmod(index % count_frames(MINUTES_PER_DAY), count_frames(10))
    units = max(0, remainder - drop_count) // count_frames(1)
    hours, minutes = divmod(10 * tens + units, 60)
    seconds, frames = divmod(remainder - count_frames(units), nominal_rate)
    return f"{hours:02}:{minutes:02}:{seconds:02}{';' if drop_count else ':'}{frames:02}"
