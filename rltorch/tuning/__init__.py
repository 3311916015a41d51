"""Searching for good settings of the keys that a user left unset."""
