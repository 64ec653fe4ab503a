"""The measures of OTB, GOT-10k and VOT."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.ops import Array
from blobgraph.tracking.boxes import overlaps
from blobgraph.tracking.data.regions import Region, as_box
from blobgraph.tracking.evaluation.polygons import region_overlap

SKIPPED, STARTED, FAILED = (0.0,), (1.0,), (2.0,)
"""What a run with restarts has for a frame in place of a region."""
_BURN_IN = 10


class Run(NamedTuple):
    """What a tracker made of one video."""

    found: Sequence[Region]
    truth: Sequence[Region]
    frame_size: tuple[int, int]
    is_visible: Sequence[bool]


class Curve(NamedTuple):
    x_label: str
    y_label: str
    x: Array
    y: Array


class Scores(NamedTuple):
    """Figures by name, and the curves from which some of those are read."""

    values: dict[str, float]
    curves: dict[str, Curve]


def _boxes(regions: Sequence[Region]) -> Array:
    return np.array([as_box(region) for region in regions], float)


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else math.nan


def _successes(overlap: Array, thresholds: Array) -> Array:
    return np.array([_mean(overlap > threshold) for threshold in thresholds])


def otb_scores(runs: Sequence[Run]) -> Scores:
    """OTB's scores, over the frames that show the target, the first too. Videos weigh the same."""
    thresholds, pixels, shares = np.linspace(0, 1, 21), np.arange(51.0), np.linspace(0, 0.5, 51)
    curves = []
    for run in runs:
        if not any(run.is_visible):
            continue
        found, truth = (_boxes(r)[np.array(run.is_visible)] for r in (run.found, run.truth))
        errors = found[:, :2] - truth[:, :2] + (found[:, 2:] - truth[:, 2:]) / 2
        relative = errors / np.where(truth[:, 2:] > 0, truth[:, 2:], np.nan)
        near, relatively_near = (
            (np.linalg.norm(offsets, axis=1)[:, None] <= limits).mean(axis=0)
            for offsets, limits in ((errors, pixels), (relative, shares))
        )
        curves.append((_successes(overlaps(found, truth), thresholds), near, relatively_near))
    blank = [[np.full_like(x, math.nan) for x in (thresholds, pixels, shares)]]
    success, precision, normalized = (np.mean(group, axis=0) for group in zip(*curves or blank))
    return Scores(
        {
            "success": float(success.mean()),
            "precision": float(precision[20]),
            "normalized_precision": float(normalized[20]),
        },
        {
            "success": Curve("Overlap threshold", "Success rate", thresholds, success),
            "precision": Curve("Centre error threshold (pixels)", "Precision", pixels, precision),
            "normalized_precision": Curve(
                "Centre error threshold (target sizes)", "Precision", shares, normalized
            ),
        },
    )


def _moved_inside(boxes: Array, frame_size: tuple[int, int]) -> Array:
    """As GOT-10k's toolkit clips: a box over the top or left edge moves in and keeps its size."""
    corners = np.clip(boxes[:, :2], 0, frame_size)
    return np.hstack([corners, np.clip(boxes[:, 2:], 0, frame_size - corners)])


def got10k_scores(runs: Sequence[Run]) -> Scores:
    """GOT-10k's scores, pooled over the frames that show the target, less each video's first."""
    parts = []
    for run in runs:
        found, truth = (_moved_inside(_boxes(r), run.frame_size) for r in (run.found, run.truth))
        parts.append(overlaps(found, truth)[1:][np.array(run.is_visible[1:], bool)])
    pooled, thresholds = np.concatenate(parts), np.linspace(0, 1, 101)
    return Scores(
        {"AO": _mean(pooled), "SR50": _mean(pooled > 0.5), "SR75": _mean(pooled > 0.75)},
        {
            "AO": Curve(
                "Overlap threshold", "Success rate", thresholds, _successes(pooled, thresholds)
            )
        },
    )


class _Piece(NamedTuple):
    """The part of a run from a start of the tracker to its next failure, or to the video's end."""

    overlaps: list[float]
    """Of the frames after the start."""
    has_failed: bool


def _pieces(run: Run) -> list[_Piece]:
    pieces: list[_Piece] = []
    for found, truth, is_visible in zip(run.found, run.truth, run.is_visible):
        if found == STARTED:
            pieces.append(_Piece([], False))
        elif pieces and found == FAILED:
            pieces[-1] = pieces[-1]._replace(has_failed=True)
        elif pieces and len(found) > 1 and is_visible:
            pieces[-1].overlaps.append(region_overlap(truth, found, run.frame_size))
    return pieces


def _expected_overlaps(pieces: list[_Piece], longest: int) -> Array:
    """VOT's expected overlap curve: for each length n, the mean overlap of the first n frames.

    It averages over the pieces that are that long. One that failed goes on with an overlap of 0.
    """
    sums, counts = np.zeros(longest), np.zeros(longest)
    for piece in pieces:
        reach = longest if piece.has_failed else len(piece.overlaps)
        padded = np.pad(np.array(piece.overlaps, float), (0, reach - len(piece.overlaps)))
        sums[:reach] += np.cumsum(padded) / np.arange(1, reach + 1)
        counts[:reach] += 1
    return np.asarray(sums[counts > 0] / counts[counts > 0])


def vot_scores(runs: Sequence[Run], lengths: tuple[int, int]) -> Scores:
    """VOT's scores. EAO averages over this range of lengths, cut off at the longest video's."""
    pieces = [piece for run in runs for piece in _pieces(run)]
    settled = np.array([x for piece in pieces for x in piece.overlaps[_BURN_IN - 1 :]])
    failures, frames = sum(piece.has_failed for piece in pieces), [len(run.truth) for run in runs]
    expected = _expected_overlaps(pieces, max(frames) - 1)
    length = np.arange(len(expected)) + 2
    return Scores(
        {
            "EAO": _mean(expected[(lengths[0] <= length) & (length <= lengths[1])]),
            "accuracy": _mean(settled),
            "robustness": 100 * failures / sum(frames),
            "failures": failures,
        },
        {"EAO": Curve("Length (frames)", "Expected overlap", length, expected)},
    )
