"""A file's colour metadata: the colour space that Blender infers from it, and the tags for a colour space."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .colour import ColourSpace
from .colour_config import get_default_name, resolve_name

Cicp = tuple[int, int]  # The ITU-T H.273 codes of the primaries and the transfer function.

UNSPECIFIED_CICP = 2, 2
REC_709_CICP = 1, 1
SRGB_CICP = 1, 13
PQ_CICP = 9, 16
# The codes that Blender recognizes. If several have one interop ID, the first is written.
CICP_INTEROP_IDS = {
    REC_709_CICP: "g24_rec709_display",
    SRGB_CICP: "srgb_rec709_display",
    (1, 4): "g22_rec709_display",
    (1, 8): "lin_rec709_display",
    (9, 1): "g24_rec2020_display",
    (9, 8): "lin_rec2020_display",
    PQ_CICP: "pq_rec2020_display",
    (9, 18): "hlg_rec2020_display",
    (10, 8): "lin_ciexyzd65_scene",
    (12, 13): "srgb_p3d65_display",
    (12, 1): "srgb_p3d65_display",
    (12, 8): "lin_p3d65_display",
    (12, 16): "pq_p3d65_display",
    (12, 17): "g26_p3d65_display",
}
INTEROP_ATTRIBUTE = "colorInteropID"
EXR_COLOUR_ATTRIBUTES = (INTEROP_ATTRIBUTE, "chromaticities", "acesImageContainerFlag")
ACES_CHROMATICITIES = (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)
# Blender assumes scene-linear values in these OpenImageIO formats, and sRGB in all others.
LINEAR_FORMATS = ("openexr", "hdr", "dpx", "cineon")


def detect_movie_colorspace(cicp: Cicp) -> str:
    """Return the colour space of a movie with the tags `cicp`. Blender reads Rec.709 movies as sRGB."""
    return _resolve_cicp(SRGB_CICP if cicp == REC_709_CICP else cicp) or get_default_name(False)


def detect_image_colorspace(
    path: Path, format_name: str, cicp: Cicp = UNSPECIFIED_CICP, exr_attributes: Mapping[str, Any] = {}
) -> str:
    """Return the colour space of the image file `path`, from its tags or else from its name and format."""
    is_aces = exr_attributes.get("acesImageContainerFlag") == 1 or np.allclose(
        exr_attributes.get("chromaticities", 0), ACES_CHROMATICITIES, rtol=0, atol=1e-6
    )
    alias = "aces_interchange" if is_aces else exr_attributes.get(INTEROP_ATTRIBUTE)
    tagged_name = resolve_name(str(alias)) if alias else _resolve_cicp(cicp)
    return tagged_name or get_default_name(format_name in LINEAR_FORMATS, path)


def find_movie_tags(space: ColourSpace, preferred: Cicp | None = None) -> Cicp | None:
    """Return the tags that make Blender read a movie in `space`, or None if there are none."""
    candidates = filter(None, (preferred, *CICP_INTEROP_IDS))
    return next((cicp for cicp in candidates if ColourSpace(detect_movie_colorspace(cicp)) == space), None)


def find_png_tags(space: ColourSpace, bit_depth: int) -> Cicp | None:
    """Return the tags that make Blender read a PNG of `bit_depth` in `space`, or None if there are none."""
    for cicp in (UNSPECIFIED_CICP, *CICP_INTEROP_IDS):
        if ColourSpace(detect_image_colorspace(Path("image.png"), "png", cicp), bit_depth > 8) == space:
            return cicp
    return None


def find_exr_attributes(space: ColourSpace, preferred: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """Return the attributes that make Blender read an EXR in `space`, or None if there are none."""
    for attributes in (preferred, {INTEROP_ATTRIBUTE: space.interop_id}):
        if attributes is not None:
            name = detect_image_colorspace(Path("image.exr"), "openexr", exr_attributes=attributes)
            if ColourSpace(name, is_deep_image=True) == space:
                return attributes
    return None


def _resolve_cicp(cicp: Cicp) -> str | None:
    return resolve_name(CICP_INTEROP_IDS[cicp]) if cicp in CICP_INTEROP_IDS else None
