"""Established methods that the published ones are compared with."""
