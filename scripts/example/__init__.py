"""The scene of the example shot, built in Blender from primitives and noise. Lengths are in metres."""
