"""The compositor's VidSeg Stylize node."""
