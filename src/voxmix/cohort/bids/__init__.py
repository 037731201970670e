"""The scans of a BIDS dataset, and the derivatives made from them."""
