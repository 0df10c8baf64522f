"""Automatic segmentation of a clip into temporally coherent regions."""
