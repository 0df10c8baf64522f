"""Automatic registration of everything that the add-on's modules define.

Blender classes and `@handle_events` functions are registered first. Then each module's `register()` runs.
"""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import bpy

ADDON_PACKAGE = __name__.rpartition(".")[0]
EXTENSION_MODULE = ADDON_PACKAGE.rpartition(".")[0]

Function = TypeVar("Function", bound=Callable[..., None])

_unregister_stack = ExitStack()


def handle_events(*events: str) -> Callable[[Function], Function]:
    """Return a decorator that adds a function to the `bpy.app.handlers` lists named `events`.

    The function stays in those lists while the add-on is enabled.
    """

    def tag_handler(function: Function) -> Function:
        vars(function)["events"] = events
        return bpy.app.handlers.persistent(function)

    return tag_handler


def register_all() -> None:
    """Register the add-on. If a step fails, the earlier steps are undone."""
    with ExitStack() as cleanup:
        modules = _import_modules()
        for module in modules:
            for member in list(vars(module).values()):
                if getattr(member, "__module__", None) == module.__name__:
                    _register_member(member, cleanup)
        for module in modules:
            if hasattr(module, "register"):
                module.register()
            if hasattr(module, "unregister"):
                cleanup.callback(module.unregister)
        _unregister_stack.push(cleanup.pop_all())


def unregister_all() -> None:
    _unregister_stack.close()


def _import_modules() -> list[ModuleType]:
    """Import and return the add-on's modules in `sys.modules` order, which puts dependencies first."""
    for module_info in pkgutil.walk_packages([str(Path(__file__).parent)], f"{ADDON_PACKAGE}."):
        importlib.import_module(module_info.name)
    return [module for name, module in list(sys.modules.items()) if name.startswith(f"{ADDON_PACKAGE}.")]


def _register_member(member: Any, cleanup: ExitStack) -> None:
    if isinstance(member, type) and issubclass(member, bpy.types.bpy_struct):
        is_abstract = issubclass(member, bpy.types.Operator | bpy.types.Panel) and not hasattr(
            member, "bl_label"
        )
        if not is_abstract:
            bpy.utils.register_class(member)
            cleanup.callback(bpy.utils.unregister_class, member)
    elif callable(member):
        for event in getattr(member, "events", ()):
            handlers = getattr(bpy.app.handlers, event)
            handlers.append(member)
            cleanup.callback(handlers.remove, member)
