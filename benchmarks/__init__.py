"""Measurements of voxmix beside its peers."""
