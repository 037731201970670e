"""One subject, from files to a checked result."""
