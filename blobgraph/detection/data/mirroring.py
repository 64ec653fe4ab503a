"""Which keypoints change places when a picture is mirrored."""

import itertools
import re
from collections.abc import Iterator, Sequence

from blobgraph.detection.config import Config
from blobgraph.detection.data.datasets import keypoint_names
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.experiments.coco import Category

_SIDES = ("left", "right"), ("lft", "rgt"), ("l", "r")
_OTHER_SIDE = {side: other for pair in _SIDES for side, other in (pair, pair[::-1])}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
REMEDY = (
    'Put "left" and "right" in the names of pairs, list the pairs as TRAIN.KEYPOINT_PAIRS ([] if '
    "there are none), or mirror nothing: set TRAIN.USE_FLIPPED, and the flips of TEST.KPS_AUG, "
    "to False."
)


def order_for(category: Category, categories: Sequence[Category], config: Config) -> list[int]:
    """`mirrored_order` for one of the categories. If it names no keypoints, it has the others'."""
    count, pairs = config.krcnn.num_keypoints, config.train.keypoint_pairs
    if pairs == ():
        return list(range(count))
    names = keypoint_names([category, *categories], count)
    require(
        names, f'To mirror keypoints, the categories must name them under "keypoints". {REMEDY}'
    )
    return mirrored_order(names, pairs)


def mirrored_order(
    names: Sequence[str], pairs: Sequence[tuple[str, str]] | None = None
) -> list[int]:
    """For each keypoint, the one that it becomes: by `pairs`, or else by the names."""
    order = list(range(len(names)))
    for first, second in _pairs_by_name(names) if pairs is None else pairs:
        for name, twin in (first, second), (second, first):
            if name in names:
                require(twin in names, f'There is no keypoint "{twin}", to swap with "{name}".')
                order[names.index(name)] = names.index(twin)
    return order


def check_pairs(pairs: Sequence[tuple[str, str]], names: Sequence[str]) -> None:
    listed = list(itertools.chain(*pairs))
    for name in listed:
        subject = f'TRAIN.KEYPOINT_PAIRS has "{name}"'
        require(name in names, f"{subject}, which no category names.{did_you_mean(name, names)}")
        require(listed.count(name) == 1, f"{subject} twice.")


def _pairs_by_name(names: Sequence[str]) -> list[tuple[str, str]]:
    spellings = {_plain(name): name for name in names}
    if len(spellings) < len(names):
        raise Error(f"Keypoints that share a name cannot be mirrored. {REMEDY}")
    pairs = []
    for plain, name in spellings.items():
        twins = _twins(plain, spellings)
        if len(twins) > 1 or (not twins and _names_a_side(name)):
            raise Error(f'The mirror image of the keypoint "{name}" is not known. {REMEDY}')
        pairs += [(name, twin) for twin in twins]
    for one, other in () if pairs else itertools.combinations(spellings, 2):
        if _look_alike(one, other):
            raise Error(
                f'The keypoints "{spellings[one]}" and "{spellings[other]}" may be each other\'s '
                f"mirror images, but their names do not say so. {REMEDY}"
            )
    return pairs


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _twins(plain: str, spellings: dict[str, str]) -> set[str]:
    """The names that differ from this one in a side, wherever that stands: `lhip`, `hipL`."""

    def changed(side: str) -> Iterator[str]:
        for found in re.finditer(side, plain):
            yield plain[: found.start()] + _OTHER_SIDE[side] + plain[found.end() :]

    both = re.sub("left|right", lambda found: _OTHER_SIDE[found[0]], plain)
    if both != plain and both in spellings:
        return {spellings[both]}
    return {spellings[x] for side in _OTHER_SIDE for x in changed(side) if x in spellings}


def _names_a_side(name: str) -> bool:
    return any(word.lower() in _OTHER_SIDE for word in _WORD.findall(name))


def _look_alike(one: str, other: str) -> bool:
    """Whether the names may be a left and right pair: very short, or alike at one end."""
    one, other = (re.sub(r"\d", "", name) for name in (one, other))
    return max(len(one), len(other)) < 3 or one[:3] == other[:3] or one[-3:] == other[-3:]
