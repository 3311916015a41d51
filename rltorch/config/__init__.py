"""From overrides to a checked config. Nothing here imports PyTorch, so that --help and a typo are quick."""
