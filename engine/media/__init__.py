"""Reading clips as plates, colour management, and writing images and movies."""
