"""Exact and sampled grades, each described once."""
