"""What the user wrote: the schema, overrides, and readers of the files that it names."""
