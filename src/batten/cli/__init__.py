"""The `batten` command. Each subcommand imports what it uses, so that `--help` is instant."""

from batten.cli.commands import main

__all__ = ["main"]
