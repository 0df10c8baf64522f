"""A scripted user session in Blender's graphical interface, for tests and for the guide's screenshots."""
