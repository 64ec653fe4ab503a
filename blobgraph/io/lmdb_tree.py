"""The B+ tree in an LMDB's data file, read with every page checked.

The LMDB library maps the file and trusts it, so a damaged page aborts the process or is read as
records. This knows the 64-bit, little-endian layouts of LMDB 0.9 and 1.0.
"""

import bisect
import itertools
import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from blobgraph.errors import Error, require
from blobgraph.files import guess_kind

_MAGIC = b"\xde\xc0\xef\xbe"
_BRANCH, _LEAF, _OVERFLOW = 1, 2, 4  # kinds of page
_KIND_BITS = 0x6F  # a page's other flags matter only to writers
_IN_OVERFLOW, _NAMED_DATABASE = 1, 2  # flags of a node
_MOST_LEVELS = 32
_MOST_BYTES = 2**31 - 4096  # that one read gives
_PAGE_SIZES = [1 << power for power in range(9, 17)]
_CUT_SHORT = "It is cut short. Copy or download it again."

# A meta page after its header: magic, version, two trees, the last page and the transaction.
_META = struct.Struct("<4sI16x48s48sQQ")
_TREE = struct.Struct("<IHH24xQQ")
_NODE = struct.Struct("<IHH")


class _Layout(NamedTuple):
    version: int
    header_size: int
    offset_base: int
    """Where in a page the offsets of its nodes count from."""
    key_alignment: int
    link_size: int
    """Of what a node holds in place of a value that lies in overflow pages."""


_LAYOUTS = [_Layout(1, 16, 0, 1, 8), _Layout(3, 24, 24, 2, 24)]


class _Tree(NamedTuple):
    page_size: int
    """Set only in the tree of free pages."""
    flags: int
    depth: int
    records: int
    root: int


class Entry(NamedTuple):
    """A key, and where its value is."""

    key: bytes
    size: int
    inline: memoryview
    page: int | None
    """The child of a branch, or the first overflow page of a large value."""


def _damaged(page: int) -> Error:
    return Error(f"It is damaged at page {page:,}. Copy or download it again.")


def _claim(pages: Iterable[int], used: set[int]) -> None:
    for page in pages:
        if page in used:
            raise _damaged(page)
        used.add(page)


class Snapshot:
    """The records of the last committed transaction.

    It takes no lock, so what it gives, or raises, counts only if `is_current` holds afterwards.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        head = os.pread(descriptor, 1024, 0).ljust(1024, b"\0")
        layouts = [each for each in _LAYOUTS if head.startswith(_MAGIC, each.header_size)]
        require(layouts, f"It is no LMDB of a 64-bit machine.{guess_kind(head)}")
        self._layout = layouts[0]
        free = _META.unpack_from(head, self._layout.header_size)[2]
        self._page_size = _Tree(*_TREE.unpack(free)).page_size
        if self._page_size not in _PAGE_SIZES:
            raise _damaged(0)
        self._metas = self._read_metas()
        self._file_size = os.fstat(descriptor).st_size

    def _read_metas(self) -> list[bytes]:
        starts = (page * self._page_size + self._layout.header_size for page in (0, 1))
        return [os.pread(self._descriptor, _META.size, start) for start in starts]

    def is_current(self) -> bool:
        """Whether nothing was committed since. A writer then has reused none of its pages."""
        return self._read_metas() == self._metas

    def entries(self, start: bytes) -> Iterator[Entry]:
        """The entries from this key on, in order."""
        free, main = self._trees()
        # A copy that was not finished lacks its end, which mostly holds one of these.
        for entry in self._walk(free, b"", set()):
            self._overflow_pages(entry)
        self._check_last_value(main)
        yield from self._walk(main, start)

    def value(self, entry: Entry) -> bytes:
        if entry.page is None:
            return bytes(entry.inline)
        start = self._overflow_pages(entry).start * self._page_size + self._layout.header_size
        if entry.size > _MOST_BYTES:
            raise Error(f"The record {entry.key!r:.80} is past the limit of 2 GiB.")
        return self._read(start, entry.size)

    def check_all_pages(self) -> None:
        """Also see that no page has two uses, such as holding a record and being free."""
        free, main = self._trees()
        used = {0, 1}
        for entry in self._walk(main, b"", used):
            _claim(self._overflow_pages(entry), used)
        for entry in self._walk(free, b"", used):
            _claim(self._overflow_pages(entry), used)
            data = self.value(entry)
            numbers = struct.unpack_from(f"<{len(data) // 8}Q", data)  # their count comes first
            require(
                len(entry.key) == 8 and numbers and numbers[0] < len(numbers),
                "Its list of free pages is damaged.",
            )
            _claim(numbers[1 : 1 + numbers[0]], used)
        if max(used) > self._last_page:
            raise _damaged(max(used))

    def _overflow_pages(self, entry: Entry) -> range:
        if entry.page is None:
            return range(0)
        size = self._layout.header_size
        count = int.from_bytes(self._page(entry.page, _OVERFLOW, size)[-4:], "little")
        if size + entry.size > count * self._page_size or entry.page + count > self._last_page + 1:
            raise _damaged(entry.page)
        end = entry.page * self._page_size + size + entry.size
        require(end <= self._file_size, _CUT_SHORT)
        return range(entry.page, entry.page + count)

    def _trees(self) -> tuple[_Tree, _Tree]:
        """The free pages' tree and the records', from the newer of the two meta pages."""
        require(len(self._metas[1]) == _META.size, _CUT_SHORT)
        older, newer = sorted(map(_META.unpack, self._metas), key=lambda meta: meta[-1])
        _, version, free, main, self._last_page, transaction = newer
        if (
            older[:2] != newer[:2]
            or older[-1] != max(transaction - 1, 0)
            or older[-2] > self._last_page
            or _META.unpack(self._metas[transaction % 2]) != newer
        ):
            raise _damaged(transaction % 2)
        require(
            version == self._layout.version, f"Its version of the format, {version}, is unknown."
        )
        trees = _Tree(*_TREE.unpack(free)), _Tree(*_TREE.unpack(main))
        require(
            not trees[1].flags,
            "It is damaged, or has duplicate, integer or reversed keys. Write it with plain keys.",
        )
        sizes = [tree.page_size for tree in trees]
        if sizes != [self._page_size, 0] or any(tree.depth > _MOST_LEVELS for tree in trees):
            raise _damaged(transaction % 2)
        return trees

    def _check_last_value(self, tree: _Tree) -> None:
        page = tree.root
        for _ in range(tree.depth - 1):
            page = self._nodes(page, _BRANCH)[-1].page or 0
        if tree.depth:
            self._overflow_pages(self._nodes(page, _LEAF)[-1])

    def _walk(self, tree: _Tree, start: bytes, used: set[int] | None = None) -> Iterator[Entry]:
        """The entries from `start` on. The key order, or else `used`, reveals a cycle of pages."""
        is_sorted = not tree.page_size  # the keys of free pages are numbers

        def under(page: int, levels: int, low: bytes, high: bytes | None) -> Iterator[Entry]:
            if used is not None:
                _claim([page], used)
            nodes = self._nodes(page, _LEAF if levels == 1 else _BRANCH)
            keys = [node.key for node in nodes]
            if levels > 1:
                keys[0] = low  # a branch leaves out its first key
            bounded = keys if high is None else [*keys, high]
            if is_sorted and (low > keys[0] or any(a >= b for a, b in itertools.pairwise(bounded))):
                raise _damaged(page)
            if levels == 1:
                yield from nodes[bisect.bisect_left(keys, start) :]
                return
            first = max(bisect.bisect_right(keys, start) - 1, 0) if is_sorted else 0
            for node, key, end in list(zip(nodes, keys, [*keys[1:], high]))[first:]:
                yield from under(node.page or 0, levels - 1, key, end)

        count = 0
        for entry in under(tree.root, tree.depth, b"", None) if tree.depth else ():
            count += 1
            yield entry
        require(
            start or count == tree.records,
            f"It is damaged: it should hold {tree.records:,} records, but has {count:,}.",
        )

    def _nodes(self, number: int, kind: int) -> list[Entry]:
        """A page's entries. They must fill its upper part without a gap or an overlap."""
        page, (_, header, base, alignment, link) = self._page(number, kind), self._layout
        lower, upper = (base + bound for bound in struct.unpack_from("<HH", page, header - 4))
        if not header + 2 <= lower <= upper <= len(page):
            raise _damaged(number)
        entries, spans, view = [], [], memoryview(page)
        for offset in struct.unpack_from(f"<{(lower - header) // 2}H", page, header):
            at = base + offset + _NODE.size
            if at > len(page):
                raise _damaged(number)
            size, flags, key_size = _NODE.unpack_from(page, at - _NODE.size)
            key, data = page[at : at + key_size], at + key_size + -key_size % alignment
            if kind == _BRANCH:  # the child's number takes the place of the size and flags
                end, child = data, size | flags << 32
            elif flags == _IN_OVERFLOW:
                end, child = data + link, int.from_bytes(page[data : data + 8], "little")
            elif flags in (0, _NAMED_DATABASE):
                end, child = data + size, None
            else:
                raise _damaged(number)
            entries.append(Entry(key, size, view[data:end], child))
            spans.append((at - _NODE.size, end + end % 2))
        starts, ends = zip(*sorted(spans))
        if (*starts, len(page)) != (upper, *ends):
            raise _damaged(number)
        return entries

    def _page(self, number: int, kind: int, size: int = 0) -> bytes:
        """A page, or its first bytes, once its header is seen to fit."""
        if not 2 <= number <= self._last_page:
            raise _damaged(number)
        page = self._read(number * self._page_size, size or self._page_size)
        (flags,) = struct.unpack_from("<H", page, self._layout.header_size - 6)
        if (int.from_bytes(page[:8], "little"), flags & _KIND_BITS) != (number, kind):
            raise _damaged(number)
        return page

    def _read(self, start: int, size: int) -> bytes:
        # The length is checked first, since pread allocates whatever is asked for.
        data = os.pread(self._descriptor, size, start) if start + size <= self._file_size else b""
        require(len(data) == size, _CUT_SHORT)
        return data
