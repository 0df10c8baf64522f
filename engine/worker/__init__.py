"""The process that runs the engine for a host such as Blender: python -m vidseg.worker"""
