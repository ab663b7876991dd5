"""Whether a cell computes the right answer. docs/measuring.md gives the rules."""
