"""VidSeg's data on a MovieClip: properties, annotations, object layers and worker requests."""
