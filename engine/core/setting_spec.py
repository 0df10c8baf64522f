"""Declaration of user settings. Command-line options, Blender properties, validation, `shot.json` entries
and hashes are all derived from one `declare_setting` call. Standard library only, so Blender imports it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Self

from .errors import InputError

Unit = Literal["", "pixels", "factor", "degrees"]


@dataclass(frozen=True)
class SettingSpec:
    """`key` names the setting in stored files and hashes, and `option` on the command line and in Blender.

    `choices` maps each value to its description. A .blend file stores a choice's index, so only append.
    """

    key: str
    option: str
    default: Any
    help: str
    limits: tuple[float, float] | None
    choices: Mapping[str, str]
    unit: Unit


def declare_setting(
    key: str,
    default: Any,
    help: str,
    *,
    limits: tuple[float, float] | None = None,
    choices: Mapping[str, str] | None = None,
    unit: Unit = "",
    option: str = "",
) -> Any:
    """Return a dataclass field for a `Settings` subclass."""
    spec = SettingSpec(key, option or key, default, help, limits, choices or {}, unit)
    return field(default=default, metadata={"spec": spec})


@dataclass(frozen=True)
class Settings:
    """The base of settings classes. `hash_name` distinguishes the classes in stored hashes."""

    hash_name: ClassVar[str]

    def __post_init__(self) -> None:
        for name, spec in self.get_specs().items():
            label, value = spec.option.replace("_", " "), vars(self)[name]
            if spec.choices:
                check_choice(label, value, spec.choices)
            elif spec.limits:
                check_range(label, value, *spec.limits)

    @classmethod
    def get_specs(cls) -> dict[str, SettingSpec]:
        """Return the declared settings by field name."""
        return {entry.name: entry.metadata["spec"] for entry in fields(cls) if "spec" in entry.metadata}

    @classmethod
    def select_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return constructor arguments for those of `options` that belong to this class."""
        return {
            name: options[spec.option] for name, spec in cls.get_specs().items() if spec.option in options
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{name: stored[spec.key] for name, spec in cls.get_specs().items() if spec.key in stored})

    def to_json(self) -> dict[str, Any]:
        return {spec.key: vars(self)[name] for name, spec in self.get_specs().items()}

    def get_hash_key(self) -> object:
        # The values 1 and 1.0 are the same setting.
        values = {key: float(value) if type(value) is int else value for key, value in self.to_json().items()}
        return [self.hash_name, values]


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in tuple(choices):
        raise InputError(f"{name} {value!r} is unknown: use one of {', '.join(choices)}")


def check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise InputError(f"{name} is {value}: use a value from {minimum} to {maximum}")
