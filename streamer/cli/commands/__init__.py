"""The commands. The docstring of a command function is its `--help` text.

Every command, option and argument has an explicit external name, so Python identifiers are free to change. All these
modules are imported at each start, so a command imports any slow module in its body.
"""
