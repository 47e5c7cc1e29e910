"""The directory that each side finds its `sitecustomize` in."""
