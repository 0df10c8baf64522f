"""RGBA cut-outs of an object from its plate."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Grey
from ..matte.foreground import BACKGROUND_MARGIN_PIXELS, estimate_foreground
from ..media.colour import convert_to_float, convert_to_integer

PixelConversion = Callable[[NDArray], NDArray]


def create_cutout(
    pixels: NDArray,
    matte: Grey,
    *,
    decontaminate: bool,
    convert_input: PixelConversion = np.asarray,
    convert_output: PixelConversion = np.asarray,
) -> NDArray:
    """Return (H, W, 4) RGBA. Like `pixels`, it is premultiplied if float and straight if integer.

    `decontaminate` removes the background colour from the edge. `convert_input` and `convert_output` are
    applied before and after the cut, to the region around `matte` only.
    """
    x, y, width, height = cv2.boundingRect((matte > 0).view(np.uint8))
    margin = BACKGROUND_MARGIN_PIXELS
    box = np.s_[max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin]
    cutout = convert_output(_apply_matte(convert_input(pixels[box]), matte[box], decontaminate))
    result = np.zeros((*matte.shape, 4), cutout.dtype)
    result[box] = cutout
    return result


def _apply_matte(pixels: NDArray, matte: Grey, decontaminate: bool) -> NDArray:
    colour, alpha = pixels[..., :3], convert_to_float(matte)
    # A plate with its own transparency has no background colour to remove.
    is_opaque = pixels.shape[2] == 3 or convert_to_float(pixels[..., 3]).min() >= 1
    if decontaminate and is_opaque:
        colour = estimate_foreground(colour, alpha)
    combined_alpha = alpha if is_opaque else alpha * convert_to_float(pixels[..., 3])
    if pixels.dtype.kind == "f":
        return np.dstack([colour * alpha[..., None], combined_alpha])
    straight = cv2.cvtColor(colour, cv2.COLOR_RGB2RGBA)
    straight[..., 3] = convert_to_integer(combined_alpha, pixels.dtype.type)
    return cv2.bitwise_and(straight, straight, mask=(matte > 0).view(np.uint8))
