"""Lookup of colour spaces in the OpenColorIO configuration that $OCIO names, and in the built-in ones.

An interop ID is the Color Interop Forum's name for a colour space, which is the same in all configurations.
"""

import difflib
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.documents import format_value
from ..core.errors import InputError

SRGB = "sRGB"
LINEAR = "Linear Rec.709"
NON_COLOUR = "Non-Color"
PQ = "Rec.2100-PQ"
HLG = "Rec.2100-HLG"
STUDIO_CONFIG = "ocio://studio-config-latest"
# The last built-in configuration that defines Blender's "Rec.2020".
ACES_1_STUDIO_CONFIG = "ocio://studio-config-v2.2.0_aces-v1.3_ocio-v2.4"
# OCIO configurations have no common name for linear Rec.709, but each defines one of these.
LINEAR_NAMES = ("lin_rec709_scene", "lin_rec709", "lin_srgb", LINEAR, "Linear")
# Maps Blender's name to its interop ID, then to other IDs and to its names in ACES configurations.
# Blender's remaining spaces have the same names and IDs as the studio configuration's scene-referred ones.
ALIASES = {
    SRGB: ("srgb_rec709_display", "srgb_rec709_scene", "sRGB - Display", "srgb_texture"),
    LINEAR: ("lin_rec709_scene", "lin_rec709_display", "lin_rec709"),
    NON_COLOUR: ("data", "Raw"),
    "ACES2065-1": ("lin_ap0_scene", "lin_ap0"),
    "ACEScg": ("lin_ap1_scene", "lin_ap1"),
    PQ: ("pq_rec2020_display", "Rec.2100-PQ - Display"),
    HLG: ("hlg_rec2020_display", "Rec.2100-HLG - Display"),
    "Display P3": ("srgb_p3d65_display", "Display P3 - Display"),
    "Rec.1886": ("g24_rec709_display", "Rec.1886 Rec.709 - Display"),
    "Rec.2020": ("blender:g24_rec2020_display", "g24_rec2020_display", "Rec.1886 Rec.2020 - Display"),
    "Gamma 2.2 Encoded Rec.709": ("g22_rec709_scene", "g22_rec709_display"),
    "Linear Adobe RGB": ("lin_adobergb_scene", "Linear AdobeRGB"),
    "Linear CIE-XYZ D65": ("lin_ciexyzd65_scene",),
    "Linear DCI-P3 D65": ("lin_p3d65_scene", "lin_p3d65_display", "Linear P3-D65"),
    "Linear Rec.2020": ("lin_rec2020_scene", "lin_rec2020_display"),
}
_NAMES_BY_ALIAS = {alias: name for name, aliases in ALIASES.items() for alias in (name, *aliases)}
_INTEROP_AFFIXES = re.compile(r"^\w+:|_(scene|display)$")


@dataclass(frozen=True)
class OcioSpace:
    """The colour space `name` of the configuration at `config_path`. `interop_id` is empty if it has none."""

    config_path: str
    name: str
    interop_id: str

    def convert_to_linear(self, encoded: Floats) -> Floats:
        """Convert the (H, W, 3) image `encoded` to scene-linear Rec.709."""
        import OpenImageIO as oiio

        spaces = _read_spaces(self.config_path)
        linear_names = (spaces[alias].name for alias in map(str.casefold, LINEAR_NAMES) if alias in spaces)
        source = oiio.ImageBuf(np.ascontiguousarray(encoded))
        result = oiio.ImageBufAlgo.colorconvert(
            source, self.name, next(linear_names, "scene_linear"), False, colorconfig=self.config_path
        )
        if result.has_error:
            cause = " ".join(result.geterror().split())
            raise InputError(
                f"cannot convert from the colour space {format_value(self.name)} ({cause}): "
                f"check the OCIO configuration {self.config_path}"
            )
        return np.asarray(result.get_pixels(oiio.FLOAT))


def find_space(name: str) -> OcioSpace:
    """Look up the colour space `name` in $OCIO, then in the built-in configurations."""
    known_names: list[str] = []
    for config_path in filter(None, (os.environ.get("OCIO"), STUDIO_CONFIG, ACES_1_STUDIO_CONFIG)):
        spaces = _read_spaces(config_path)
        for alias in map(str.casefold, (name, *ALIASES.get(name, ()))):
            if alias in spaces:
                return spaces[alias]
        known_names += [space.name for space in spaces.values()]
    suggestions = [known_name for known_name in known_names if name.casefold() in known_name.casefold()]
    suggestions = suggestions or difflib.get_close_matches(name, known_names, n=1) or [SRGB]
    raise InputError(
        f"the colour space {format_value(name)} is unknown: use a name such as {suggestions[0]!r}, "
        "or set OCIO to a configuration that defines it"
    )


def get_encoding(interop_id: str) -> str:
    """Return the transfer function and primaries of `interop_id`, such as "srgb_rec709"."""
    return _INTEROP_AFFIXES.sub("", interop_id)


def resolve_name(alias: str) -> str | None:
    """Return the name of the space `alias`, or None if Blender's configuration does not define it.

    That configuration is $OCIO, or else Blender's own. A space in `ALIASES` always gets Blender's name.
    """
    if config_path := os.environ.get("OCIO"):
        space = _read_spaces(config_path).get(alias.casefold())
        return _NAMES_BY_ALIAS.get(space.interop_id, space.name) if space else None
    if alias in _NAMES_BY_ALIAS:
        return _NAMES_BY_ALIAS[alias]
    space = _read_spaces(STUDIO_CONFIG).get(alias.casefold())
    if space is None or space.interop_id.endswith("_display"):
        return None
    return _NAMES_BY_ALIAS.get(space.interop_id, space.name)


def get_default_name(is_linear_format: bool, image_path: Path | None = None) -> str:
    """Return the colour space of an untagged file: by the file rules of $OCIO, by its roles, or Blender's."""
    aliases = []
    if config_path := os.environ.get("OCIO"):
        aliases = ["default_float", "scene_linear"] if is_linear_format else ["default_byte"]
        if image_path:
            unicode_path = str(image_path).encode(errors="replace").decode()
            # The result is "" if only the default rule matches, which Blender ignores too.
            aliases.insert(0, _load_config(config_path).getColorSpaceFromFilepath(unicode_path, ""))
    return next(filter(None, map(resolve_name, aliases)), LINEAR if is_linear_format else SRGB)


@cache
def _load_config(config_path: str) -> Any:
    import OpenImageIO as oiio

    config = oiio.ColorConfig(config_path)
    if error := config.geterror():
        cause = " ".join(error.split())
        raise InputError(f"cannot read the OCIO configuration {config_path} ({cause}): correct or unset OCIO")
    return config


@cache
def _read_spaces(config_path: str) -> dict[str, OcioSpace]:
    """Return the colour spaces of a configuration by case-folded name, alias, role and interop ID."""
    config = _load_config(config_path)
    spaces: dict[str, OcioSpace] = {}
    for name in config.getColorSpaceNames():
        aliases = *config.getAliases(name), name
        # Configurations before OCIO 2.5 have no interop IDs.
        known_ids = (ALIASES[_NAMES_BY_ALIAS[alias]][0] for alias in aliases if alias in _NAMES_BY_ALIAS)
        space = OcioSpace(config_path, name, config.get_color_interop_id(name) or next(known_ids, ""))
        spaces |= {alias.casefold(): space for alias in aliases}
        if space.interop_id:
            spaces.setdefault(space.interop_id, space)
    for role in config.getRoles():
        if space_of_role := spaces.get(config.getColorSpaceNameByRole(role).casefold()):
            spaces.setdefault(role.casefold(), space_of_role)
    return spaces
