"""Another name for `blobgraph.files`."""

from blobgraph.files import PathLike, guess_kind, naming

__all__ = ["PathLike", "guess_kind", "naming"]
