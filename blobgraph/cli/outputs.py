"""Checking the files that a command is to write, before it starts its work."""

import os
from collections.abc import Iterable
from pathlib import Path

from blobgraph.errors import require
from blobgraph.files import PathLike


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Each output must be writable, and be neither an input nor another output."""
    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    for path in (Path(output) for output in outputs if output):
        require(not path.is_dir(), f'"{path}" is a folder. Name a file to write.')
        require(path.resolve() not in taken, f'Writing "{path}" would destroy what it holds now.')
        taken.add(path.resolve())
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        require(
            path.is_char_device() or (folder.is_dir() and os.access(folder, os.W_OK)),
            f'Cannot write "{path}": "{folder}" is no folder that takes new files.',
        )
