"""The learned method: SAM 2.1 on a crop of some frames, with optical flow for the frames between them."""
