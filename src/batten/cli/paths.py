"""Refuse, before any work is done, an output that cannot be written or that would destroy an input."""

import glob
import os
from collections.abc import Iterator, Sequence

from batten.errors import BattenError
from batten.output.replacing import target_of


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    targets = [target_of(path) for path in outputs if path is not None]
    if len(set(targets)) < len(targets):
        raise BattenError(f"Two outputs are both `{targets[0]}`. Give each a name of its own.")
    for target in filter(os.path.exists, targets):
        if any(os.path.samefile(target, file) for path in inputs for file in _files(path)):
            raise BattenError(f"`{target}` is an input of this command. Write the result somewhere else.")


def _files(path: str) -> Iterator[str]:
    """The files that a file, a folder or a pattern stands for."""
    path = os.path.expanduser(path)
    for found in [path] if os.path.exists(path) else glob.glob(path, recursive=True):
        inside = (os.path.join(folder, name) for folder, _, names in os.walk(found) for name in names)
        yield from filter(os.path.exists, [found, *inside])
