"""Blender properties generated from the engine's setting declarations."""

from collections.abc import Mapping
from typing import Any, TypeVar

from bpy.props import EnumProperty, FloatProperty, IntProperty, StringProperty

from ..engine.core.setting_spec import Settings, SettingSpec

SettingsType = TypeVar("SettingsType", bound=Settings)

FLOAT_DECIMALS = 4  # Blender stores float32. Rounding makes 0.3 in a panel equal 0.3 on the command line.
ACRONYMS = ("cpu", "cuda")
UNIT_OPTIONS: dict[str, dict[str, Any]] = {
    "": {},
    "pixels": {"subtype": "PIXEL", "step": 10, "precision": 1},
    "factor": {"subtype": "FACTOR"},
    "degrees": {"step": 1500, "precision": 0},
}


def create_properties(
    settings_class: type[Settings], uppercase: bool = True, **text_options: Any
) -> dict[str, Any]:
    """Return class annotations with a property for each declared setting.

    Enum identifiers are the choices, in `uppercase` or as they are. `text_options` go to `StringProperty`.
    """
    specs = settings_class.get_specs().values()
    return {spec.option: _create_property(spec, uppercase, text_options) for spec in specs}


def read_settings(owner: Any, settings_class: type[SettingsType], **other_fields: Any) -> SettingsType:
    """Return the settings in the properties of `owner` (see `create_properties`), and `other_fields`."""
    values = {}
    for name, spec in settings_class.get_specs().items():
        value = getattr(owner, spec.option)
        if spec.choices:
            value = value.lower()
        values[name] = round(value, FLOAT_DECIMALS) if isinstance(value, float) else value
    return settings_class(**values | other_fields)


def _create_property(spec: SettingSpec, uppercase: bool, text_options: Mapping[str, Any]) -> Any:
    common_options = {
        "name": spec.option.replace("_", " ").title(),
        "description": spec.help,
        "options": set(),
    }
    if spec.choices:
        items = [
            (
                choice.upper() if uppercase else choice,
                choice.upper() if choice in ACRONYMS else choice.title(),
                description,
                index,
            )
            for index, (choice, description) in enumerate(spec.choices.items())
        ]
        return EnumProperty(items=items, default=list(spec.choices).index(spec.default), **common_options)
    if spec.limits is None:
        return StringProperty(**text_options, **common_options)
    property_type = IntProperty if type(spec.default) is int else FloatProperty
    return property_type(
        default=spec.default,
        min=spec.limits[0],
        max=spec.limits[1],
        **UNIT_OPTIONS[spec.unit],
        **common_options,
    )
