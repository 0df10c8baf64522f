"""Conversion between a plate's encoding, scene-linear Rec.709, and the 8-bit sRGB image that is analysed.

sRGB and linear Rec.709 are computed here. Other colour spaces use OpenColorIO.
"""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Rgb
from .colour_config import ALIASES, HLG, LINEAR, NON_COLOUR, PQ, SRGB, find_space, get_encoding

# These encode a display-referred sRGB image. They differ only in the linear values that Blender infers.
SRGB_DISPLAY_SPACES = (
    SRGB,
    "Filmic sRGB",
    "AgX Base sRGB",
    "ACES 1.3 sRGB",
    "ACES 2.0 sRGB",
    "Khronos PBR Neutral sRGB",
)
# Maps a case-folded name or alias to Blender's name. The result is part of a plate's stored fingerprint.
CANONICAL_NAMES = {
    **{name.casefold(): name for name in (*SRGB_DISPLAY_SPACES, LINEAR, NON_COLOUR, HLG, PQ)},
    **{name.casefold(): name for name in ("Display P3", "Rec.1886", "Linear DCI-P3 D65", "Linear Adobe RGB")},
    **dict.fromkeys(("srgb_rec709_scene", "srgb_rec709_display", "srgb_texture", "srgb - texture"), SRGB),
    **dict.fromkeys(("linear", "lin_rec709_scene", "lin_rec709", "linear rec.709 (srgb)"), LINEAR),
    **dict.fromkeys(("raw", "data", "non-colour"), NON_COLOUR),
}
# Blender maps 100 nits to 1.0 in movies and 8-bit images, but 203 nits in deeper HLG and PQ images.
HDR_IMAGE_GAIN = 100 / 203

MAX_HALF_FLOAT = 65504.0
MAX_CLIPPED_PERCENT = 1.0  # Of the pixels: light sources and specular highlights may clip.
TONE_LUT_STEPS = 65535  # A step is under 1/20 of an 8-bit level where the sRGB curve is steepest.
CUBE_LUT_SIZE = 65  # Samples per axis. Interpolating log, HLG or PQ is then accurate to 0.4% of the light.
STRIP_PIXELS = 2**17  # The intermediate arrays of a strip of this size stay in the CPU cache.


def decode_srgb(encoded: Floats) -> Floats:
    power_segment = ((np.maximum(encoded, 0.04045) + 0.055) / 1.055) ** 2.4
    return np.where(encoded <= 0.04045, encoded / 12.92, power_segment)


def encode_srgb(linear: Floats) -> Floats:
    power_segment = 1.055 * np.maximum(linear, 0.0031308) ** (1 / 2.4) - 0.055
    return np.where(linear <= 0.0031308, linear * 12.92, power_segment)


def encode_pq(linear: Floats) -> Floats:
    """Apply the inverse EOTF of SMPTE ST 2084 to `linear`, in which 1.0 is 100 nits."""
    power = cv2.pow(np.clip(linear / 100, 0, 1), 2610 / 16384)
    return cv2.pow((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power), 2523 / 32)


def convert_to_float(pixels: NDArray) -> Floats:
    """Return `pixels` as float32. Integers are scaled to [0, 1]; floats keep their values."""
    if pixels.dtype.kind == "f":
        return pixels.astype(np.float32, copy=False)
    return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)


def convert_to_integer(pixels: NDArray, dtype: type[np.uint8] | type[np.uint16]) -> NDArray:
    """Return integer or float `pixels` scaled, rounded and clipped to the range of `dtype`."""
    if pixels.dtype == dtype:
        return pixels
    if pixels.dtype == np.float16:
        pixels = pixels.astype(np.float32)
    scale = np.iinfo(dtype).max / _get_max_value(pixels)
    if pixels.dtype.kind == "f":
        pixels = np.minimum(pixels, 1)  # OpenCV's rounding overflows beyond 32 bits.
    depth = cv2.CV_8U if dtype == np.uint8 else cv2.CV_16U
    return cv2.addWeighted(pixels, scale, pixels, 0, 0, dtype=depth)


def replace_non_finite(pixels: Floats) -> Floats:
    """Replace NaN and -inf with 0, and +inf with `MAX_HALF_FLOAT`. Renderers produce all three."""
    if np.isfinite(pixels.min()) and np.isfinite(pixels.max()):
        return pixels
    return np.nan_to_num(pixels, nan=0.0, posinf=MAX_HALF_FLOAT, neginf=0.0)


def premultiply_alpha(pixels: NDArray) -> NDArray:
    """Return the straight (H, W, 4) `pixels` with their colour multiplied by alpha, in the same dtype."""
    factors = cv2.cvtColor(cv2.extractChannel(pixels, 3), cv2.COLOR_GRAY2RGBA)
    return cv2.multiply(pixels, factors, scale=1 / _get_max_value(pixels))


def unpremultiply_alpha(pixels: NDArray) -> NDArray:
    """Return the inverse of `premultiply_alpha`. Colour is unchanged where alpha is 0."""
    alpha, max_value = cv2.extractChannel(pixels, 3), _get_max_value(pixels)
    alpha[alpha <= 0] = max_value
    return cv2.divide(pixels, cv2.cvtColor(alpha, cv2.COLOR_GRAY2RGBA), scale=max_value)


def _get_max_value(pixels: NDArray) -> int:
    return 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max


class ColourSpace:
    """The encoding of a plate's pixel values. `name` uses Blender's spelling.

    `is_deep_image` is True for image files with more than 8 bits per channel. Instances are equal if they
    decode pixels identically.
    """

    def __init__(self, name: str, is_deep_image: bool = False) -> None:
        self.name = CANONICAL_NAMES.get(name.strip().casefold(), name.strip())
        known_ids = ALIASES.get(SRGB if self.name in SRGB_DISPLAY_SPACES else self.name)
        self.interop_id = known_ids[0] if known_ids else find_space(self.name).interop_id
        self._encoding = get_encoding(self.interop_id) or self.name
        self.is_display_referred = self._has_encoding_of(SRGB, NON_COLOUR)
        self._gain = HDR_IMAGE_GAIN if is_deep_image and self._has_encoding_of(HLG, PQ) else 1.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ColourSpace) and (self._encoding, self._gain) == (
            other._encoding,
            other._gain,
        )

    def convert_to_linear(self, encoded: Floats) -> Floats:
        """Convert the (H, W, 3) image `encoded` from this colour space to scene-linear Rec.709."""
        if self._has_encoding_of(LINEAR, NON_COLOUR):
            return encoded
        if self._has_encoding_of(SRGB):
            return decode_srgb(encoded)
        return (
            self._convert_with_ocio(encoded) if self.matrix is None else cv2.transform(encoded, self.matrix)
        )

    def convert_stored_to_linear(self, stored: NDArray) -> Floats:
        """Convert the result of `Plate.read_stored` to scene-linear Rec.709 with premultiplied alpha."""
        pixels = convert_to_float(stored)
        if pixels.shape[2] == 3:
            return self.convert_to_linear(pixels)
        straight = unpremultiply_alpha(pixels) if stored.dtype.kind == "f" else pixels
        alpha = pixels[..., 3:]
        # A premultiplied pixel can emit light without alpha.
        factors = np.where(alpha > 0, alpha, np.float32(stored.dtype.kind == "f"))
        return np.dstack(
            [self.convert_to_linear(cv2.cvtColor(straight, cv2.COLOR_RGBA2RGB)) * factors, alpha]
        )

    @cached_property
    def matrix(self) -> Floats | None:
        """The 3x3 matrix to linear Rec.709, or None if the conversion is not linear."""
        if self.is_display_referred:
            return None
        if self._has_encoding_of(LINEAR):
            return np.eye(3, dtype=np.float32)
        test_colours = np.array([[*np.eye(3), (0.02, 0.18, 0.6), (4.0, 2.0, 0.5)]], np.float32)
        converted = self._convert_with_ocio(test_colours)[0]
        is_linear = np.allclose(test_colours[0] @ converted[:3], converted, atol=1e-3)
        return converted[:3].T.copy() if is_linear else None

    def _has_encoding_of(self, *names: str) -> bool:
        return any(self._encoding == get_encoding(ALIASES[name][0]) for name in names)

    def _convert_with_ocio(self, encoded: Floats) -> Floats:
        return replace_non_finite(find_space(self.name).convert_to_linear(encoded)) * np.float32(self._gain)


class DisplayTransform:
    """Converts a plate to 8-bit sRGB. Linear values up to `white_point` are tone-mapped, not clipped.

    The curve is that of Reinhard et al. (2002, equation 4), which is the identity if `white_point` is 1.
    """

    def __init__(self, space: ColourSpace, white_point: float = 1.0) -> None:
        self.space = space
        self.white_point = white_point

    @classmethod
    def fit_to_samples(cls, space: ColourSpace, samples: list[NDArray]) -> "DisplayTransform":
        """Return a transform that preserves the highlights of `samples`, (H, W, 3) images in `space`."""
        intensities = [space.convert_to_linear(convert_to_float(sample)).max(axis=2) for sample in samples]
        peaks = [float(np.percentile(intensity, 100 - MAX_CLIPPED_PERCENT)) for intensity in intensities]
        return cls(space, max([1.0, *peaks]))

    def convert_to_display(self, encoded: NDArray) -> Rgb:
        """Convert the (H, W, 3) integer or float image `encoded` to 8-bit sRGB."""
        if self.space.is_display_referred:
            return convert_to_integer(encoded, np.uint8)
        strips = np.array_split(encoded, min(len(encoded), 1 + encoded[..., 0].size // STRIP_PIXELS))
        return np.concatenate([self._apply_tone_curve(self._linearize_strip(strip)) for strip in strips])

    def convert_to_linear(self, displayed: Floats) -> Floats:
        """Return the scene-linear Rec.709 values that map to `displayed`, sRGB values in [0, 1]."""
        if self.space.is_display_referred:
            return self.space.convert_to_linear(displayed)
        mapped = decode_srgb(np.clip(displayed, 0, 1))
        return 2 * mapped / (1 - mapped + np.sqrt((1 - mapped) ** 2 + 4 * mapped / self.white_point**2))

    def _linearize_strip(self, encoded: NDArray) -> Floats:
        """Return the scene-linear values of `encoded`. A 3D LUT is ten times as fast as OpenColorIO."""
        if self.space.matrix is not None:
            return self.space.convert_to_linear(convert_to_float(encoded))
        scale = np.float32((CUBE_LUT_SIZE - 1) / 65535)
        x, y, z = (channel * scale for channel in cv2.split(convert_to_integer(encoded, np.uint16)))
        slice_indices = np.floor(z)
        y += slice_indices * CUBE_LUT_SIZE
        lower, upper = (
            cv2.remap(self._cube_lut, x, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for rows in (y, y + CUBE_LUT_SIZE)
        )
        upper -= lower
        upper *= cv2.merge([z - slice_indices] * 4)
        lower += upper
        return cv2.cvtColor(lower, cv2.COLOR_RGBA2RGB)

    def _apply_tone_curve(self, linear: Floats) -> Rgb:
        # Indexing the table by the square root preserves shadow precision at any white point.
        roots = np.clip(linear, 0, self.white_point)
        np.sqrt(roots, out=roots)
        indices = cv2.addWeighted(
            roots, TONE_LUT_STEPS / self.white_point**0.5, roots, 0, 0, dtype=cv2.CV_16U
        )
        return cv2.LUT(indices, self._tone_lut)

    @cached_property
    def _tone_lut(self) -> NDArray:
        linear = np.linspace(0, 1, TONE_LUT_STEPS + 1) ** 2 * self.white_point
        mapped = linear * (1 + linear / self.white_point**2) / (1 + linear)
        return np.rint(encode_srgb(mapped) * 255).astype(np.uint8)

    @cached_property
    def _cube_lut(self) -> Floats:
        """Linear values as a red-by-green slice per blue level. `cv2.remap` is fastest with four channels."""
        blue, green, red = np.meshgrid(
            *[np.linspace(0, 1, CUBE_LUT_SIZE, dtype=np.float32)] * 3, indexing="ij"
        )
        encoded = np.stack([red, green, blue], -1).reshape(-1, CUBE_LUT_SIZE, 3)
        return cv2.cvtColor(self.space.convert_to_linear(encoded), cv2.COLOR_RGB2RGBA)
