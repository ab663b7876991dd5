"""The ways to time a call. docs/measuring.md says what each one includes."""
