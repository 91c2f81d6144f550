"""The abc-lab command.

`app` lists the commands, and `options.command` makes one of a plain function. A command imports
the package's heavy parts in its body, so that `--help` and `status` start at once.
"""
