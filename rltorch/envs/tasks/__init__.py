"""The built-in problems. `env=NAME` calls `build` in NAME.py, whose arguments are that environment's keys."""
