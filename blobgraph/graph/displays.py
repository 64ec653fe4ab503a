"""The one place where `view` plugs in, so that nets and workspaces can show themselves."""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, cast

from blobgraph.errors import require
from blobgraph.files import PathLike, atomic_write, naming

Shapes: TypeAlias = Mapping[Any, Any]
"""For some blobs, each one's shape, or an array that has its shape and dtype."""

MAX_BOXES = 30


class Display:
    """Shows as text in a terminal and as HTML in a notebook. `save` goes by the file's suffix."""

    def __init__(self, **formats: Callable[[], str]) -> None:
        self._formats = formats

    def render(self, suffix: str) -> str:
        """What a file with this suffix, such as "html", would hold."""
        known = ", ".join(f".{name}" for name in self._formats)
        require(suffix in self._formats, f'This can be saved as {known}, but not as ".{suffix}".')
        return self._formats[suffix]()

    def save(self, path: PathLike) -> None:
        suffix = Path(path).suffix.lower().removeprefix(".")
        text = _PAGE * (suffix == "html") + self.render(suffix)
        with naming("write", path), atomic_write(path) as file:
            file.write(f"{text}\n".encode())

    def __repr__(self) -> str:
        return self.render("txt")

    def _repr_html_(self) -> str:
        return self.render("html")


_PAGE = '<!doctype html><meta charset="utf-8"><meta name="color-scheme" content="light dark">\n'


class Views(Protocol):
    def summary(self, source: Any, shapes: Shapes | None) -> Display: ...

    def drawing(
        self,
        source: Any,
        shapes: Shapes | None,
        max_boxes: int | None,
        unfold: Sequence[str],
        only: Sequence[str],
    ) -> Display: ...

    def blob_table(self, workspace: Any) -> Display: ...

    def explanation(self, net_name: str, parts: Any) -> Display: ...

    def profile_table(self, net_name: str, timings: Any) -> Display: ...


_provider = ""


def provide_views(module: str) -> None:
    """Name the module that has the functions of `Views`. It is imported when first needed."""
    global _provider
    _provider = module


def views() -> Views:
    return cast(Views, importlib.import_module(_provider))


class Drawable:
    """A net or a model. Shapes follow from `shapes`, from a model's init net, and from the blobs
    in the current workspace. Nothing is run.
    """

    def summary(self, shapes: Shapes | None = None) -> Display:
        """A table of the operators, with their shapes, parameters and FLOPs.

        `shapes` gives inputs that are not fed yet, as in `{"data": (1, 3, 224, 224)}`.
        """
        return views().summary(self, shapes)

    def draw(
        self,
        shapes: Shapes | None = None,
        *,
        max_boxes: int | None = MAX_BOXES,
        unfold: str | Iterable[str] = (),
        only: str | Iterable[str] = (),
    ) -> Display:
        """The graph, which saves as .svg, .html or .dot.

        Name scopes fold into one box each, and so do names that start alike, until a pass has at
        most `max_boxes`; None folds nothing. `unfold` opens the boxes with these prefixes, and
        `only` leaves out all else.
        """
        return views().drawing(self, shapes, max_boxes, _listed(unfold), _listed(only))

    def _repr_html_(self) -> str:
        return self.draw().render("html")


def _listed(prefixes: str | Iterable[str]) -> list[str]:
    return list(map(str, [prefixes] if isinstance(prefixes, str) else prefixes))
