"""What changed between runs: `compare`, `history`, and the verdict that `ab` shares."""
