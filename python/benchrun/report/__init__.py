"""From a run to text. Nothing here measures."""
