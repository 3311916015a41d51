"""The algorithms. `algo=NAME` is the last class in NAME.py, and `parts/` holds what they are built from."""
