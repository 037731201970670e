"""Many subjects: finding, running, resuming and summarising them."""
