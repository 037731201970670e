"""Tell which intensity is which tissue. `anatomy.py` is the way in."""
