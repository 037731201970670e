"""The experiments of the papers behind the methods.

Each module has `run(folder) -> str`, which writes its pictures there and returns Markdown tables.
"""
