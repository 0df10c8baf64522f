"""The user interface: panels, the overlay, the timeline's status strip and the keymap."""
