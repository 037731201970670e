"""What is true of brains: where they are, which tissue is which, what is plausible."""
