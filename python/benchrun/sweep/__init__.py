"""From suites and options to a plan for the core, and from its events to a finished run."""
