"""What training returns, and how it is stored."""
