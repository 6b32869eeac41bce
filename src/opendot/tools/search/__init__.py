"""Finding files and text. Nothing here shows a path that the guard would not let the model read."""
