"""Suite files: reading them, and expanding them to rows."""
