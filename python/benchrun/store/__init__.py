"""A run's folder: reading it, and starting it. docs/results.md gives the format."""
