"""Environments whose dynamics are batched PyTorch: a user's own, and the classic control tasks."""
