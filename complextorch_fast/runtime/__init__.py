"""What all ops share: real views, layouts, precision, choice of path, registration and launch."""
