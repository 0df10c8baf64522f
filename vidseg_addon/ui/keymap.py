"""The Clip Editor shortcuts, which users can change under Preferences > Keymap."""

from typing import Any

import bpy

# The operator id, the key binding and the operator's properties.
SHORTCUTS: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("vidseg.tool", {"type": "Z"}, {"tool": "OBJECT"}),
    ("vidseg.tool", {"type": "Z", "shift": True}, {"tool": "BACKGROUND"}),
    ("vidseg.eraser", {"type": "Z", "alt": True}, {}),
    ("vidseg.put_down", {"type": "ESC"}, {}),
    ("vidseg.draw", {"type": "LEFTMOUSE"}, {}),
    ("vidseg.draw", {"type": "LEFTMOUSE", "ctrl": True}, {}),
    ("vidseg.resize_brush", {"type": "LEFT_BRACKET", "repeat": True}, {"factor": 0.8}),
    ("vidseg.resize_brush", {"type": "RIGHT_BRACKET", "repeat": True}, {"factor": 1.25}),
    ("vidseg.segment", {"type": "RET", "ctrl": True}, {}),
    ("vidseg.next_doubtful", {"type": "J"}, {}),
]

_keymap_items: list[tuple[bpy.types.KeyMap, bpy.types.KeyMapItem]] = []


def register() -> None:
    key_config = bpy.context.window_manager.keyconfigs.addon
    if key_config is None:
        return
    keymap = key_config.keymaps.new(name="Clip Editor", space_type="CLIP_EDITOR")
    for operator, binding, properties in SHORTCUTS:
        item = keymap.keymap_items.new(operator, value="PRESS", **binding)
        for property_name, value in properties.items():
            setattr(item.properties, property_name, value)
        _keymap_items.append((keymap, item))


def unregister() -> None:
    while _keymap_items:
        keymap, item = _keymap_items.pop()
        keymap.keymap_items.remove(item)
