"""One module per command, with `configure(parser)` and `run(arguments) -> exit status`.

The docstring is the help text. Every module is imported for `--help`, so import heavy things
inside `run`.
"""
