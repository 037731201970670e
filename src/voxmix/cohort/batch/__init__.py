"""The scans of `voxmix batch`: found in files, folders and lists, and given names."""
