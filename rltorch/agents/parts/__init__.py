"""What agents are built from."""
