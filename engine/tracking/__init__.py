"""Propagation of strokes and masks to object mattes over a shot.

A source frame is a frame number of the clip. A frame index counts its unique images from 0 (see
`UniqueFrames`). Modules that use both name them `source_frame` and `frame_index`; in the trackers, every
frame is a frame index.
"""
