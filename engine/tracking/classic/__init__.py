"""Video Segmentation with Just a Few Strokes (Nagaraja, Schmidt and Brox, 2015)."""
