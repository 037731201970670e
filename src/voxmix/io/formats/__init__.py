"""A reader for each family of file formats. Their errors leave naming the input to the caller."""
