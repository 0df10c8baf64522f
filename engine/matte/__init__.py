"""Refinement of tracked masks into full-resolution mattes."""
