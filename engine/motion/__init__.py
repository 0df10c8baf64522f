"""Optical flow, camera motion, scene cuts and point trajectories."""
