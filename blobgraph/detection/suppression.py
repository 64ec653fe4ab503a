"""From all the candidates of an image to its objects: suppression, voting, and the limit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.boxes import intersection_over_union, nms, soft_nms
from blobgraph.detection.config import Test
from blobgraph.detection.refinements import BoxVoting
from blobgraph.ops import Array

LOWEST_SOFT_SCORE = 1e-4


class Candidates(NamedTuple):
    boxes: Array
    scores: Array
    classes: Array

    def at(self, rows: Array) -> "Candidates":
        return Candidates(*(column[rows] for column in self))

    @staticmethod
    def joined(parts: Sequence["Candidates"]) -> "Candidates":
        return Candidates(*map(np.concatenate, zip(*parts)))


def final_boxes(candidates: Candidates, test: Test) -> Candidates:
    """Those that remain, ordered by class."""
    candidates = candidates.at(np.argsort(candidates.classes, kind="stable"))
    kept = _suppress(candidates, test)
    if test.bbox_vote.enabled:
        _vote(kept, candidates, test.bbox_vote)
    if 0 < test.detections_per_im < len(kept.scores):
        return kept.at(kept.scores >= np.sort(kept.scores)[-test.detections_per_im])
    return kept


def _suppress(candidates: Candidates, test: Test) -> Candidates:
    (boxes, scores, classes), soft = candidates, test.soft_nms
    if not soft.enabled:
        return candidates.at(nms(boxes, scores, test.nms, groups=classes))
    lowered = np.empty_like(scores)
    for members in (classes == number for number in np.unique(classes)):
        lowered[members] = soft_nms(
            boxes[members],
            scores[members],
            test.nms,
            method=soft.method,
            sigma=soft.sigma,
            min_score=LOWEST_SOFT_SCORE,
        )
    return Candidates(boxes, lowered, classes).at(lowered >= LOWEST_SOFT_SCORE)


def _vote(kept: Candidates, voters: Candidates, rule: BoxVoting) -> None:
    """Move each kept box to the mean of those of its class that are close, weighted by score."""
    for number in np.unique(kept.classes):
        boxes, scores, _ = voters.at(voters.classes == number)
        for row in np.flatnonzero(kept.classes == number):
            ious = intersection_over_union(kept.boxes[row], boxes)
            if (is_close := ious >= rule.vote_th).any():  # a box without area has no voters
                votes = scores[is_close].astype(np.float64)
                kept.boxes[row] = np.average(boxes[is_close], axis=0, weights=votes)
                kept.scores[row] = _voted_score(kept.scores[row], votes, ious[is_close], rule)


def _voted_score(own: float, votes: Array, ious: Array, rule: BoxVoting) -> float:
    beta, best = rule.scoring_method_beta, votes.max()
    match rule.scoring_method:
        case "ID":
            return own
        case "AVG":
            return float(votes.mean())
        case "IOU_AVG":
            return float(np.average(votes, weights=ious))
        case "GENERALIZED_AVG":
            return float(best * np.mean((votes / best) ** beta) ** (1 / beta))
        case "QUASI_SUM":
            return float(votes.sum() / len(votes) ** beta)
        case "TEMP_AVG":  # each vote's softmax against its complement, at the temperature beta
            yes, no = votes ** (1 / beta), (1 - votes) ** (1 / beta)
            return float(np.mean(yes / (yes + no)))
