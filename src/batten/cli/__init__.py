"""The `batten` command. Each subcommand imports what it uses, so that `--help` is instant."""

import gc

from batten.cli.commands import program


def main() -> None:
    # Searching the imported libraries for cycles, while they load and again at exit, takes as long as a
    # fit to a million rows.
    gc.set_threshold(200_000)
    try:
        # On Windows, Click would expand a formula's `*` and `%%` as if it were a shell.
        program(prog_name="batten", windows_expand_args=False)
    finally:
        gc.freeze()
