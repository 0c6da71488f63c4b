"""Mean shift on an image: each pixel's mode, and the regions that the modes form."""
