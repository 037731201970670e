"""File formats and the layout of a result folder."""
