"""COCO's file of results."""

import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from blobgraph.files import PathLike, atomic_write, naming

Record = dict[str, Any]


@contextmanager
def writing_results(path: PathLike) -> Iterator[Callable[[Record], None]]:
    """Gives a function that adds an object's line. The file appears once the block has ended well.

    Nothing is held in memory, since a video may be of any length.
    """
    separators = itertools.chain(["\n"], itertools.repeat(",\n"))

    def write(text: str) -> None:
        with naming("write the results", path):  # not the caller's block, whose errors are its own
            file.write(text.encode())

    with ExitStack() as stack:
        with naming("write the results", path):
            file = stack.enter_context(atomic_write(path))
        try:
            write("[")
            yield lambda record: write(next(separators) + json.dumps(record))
            write("\n]\n")
        except BaseException:
            with suppress(OSError):  # on a full disk closing fails too, which would hide the error
                file.close()
            raise
        with naming("write the results", path):
            stack.close()
