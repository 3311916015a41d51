"""A job from its config to its result."""
