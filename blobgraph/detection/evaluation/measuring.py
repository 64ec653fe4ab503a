"""Running a detector on a data set, to score its results and to write them."""

from collections.abc import Callable, Iterator

from blobgraph.detection.data.datasets import check_pictures
from blobgraph.detection.data.proposal_files import proposals_of, write_proposals
from blobgraph.detection.detections import AnyDetector, Detections
from blobgraph.detection.detector import Detector
from blobgraph.detection.evaluation.average_precision import Scores, score, scored_kinds
from blobgraph.detection.evaluation.recall import average_recall
from blobgraph.detection.results import writing_results
from blobgraph.errors import require, warn
from blobgraph.experiments import read_labelled_picture
from blobgraph.experiments.coco import Dataset
from blobgraph.files import PathLike

Progress = Callable[[int, int], None]
"""It is told how many images are done, and how many there are."""


def evaluate(
    detector: AnyDetector,
    dataset: Dataset,
    out: PathLike | None = None,
    progress: Progress | None = None,
) -> Scores:
    """Run the detector on the data set, and score each kind of result that it has labels for.

    `out` gets the results as COCO's JSON, and then the data set need not have labels. An RPN alone
    is scored by its recall, as the kind "proposal", and `out` is then a file of proposals.
    """
    has_labels = any(image.annotations for image in dataset.images)
    require(has_labels or out, f'"{dataset.path}" has no annotations to compare with.')
    if detector.config.model.rpn_only:
        found = [(x.boxes, x.scores) for x in _detect_all(detector, dataset, progress)]
        boxes = [boxes for boxes, _ in found]
        if out:
            write_proposals(out, dataset, boxes, [scores for _, scores in found])
        return {"proposal": average_recall(boxes, dataset)} if has_labels else {}
    kinds = scored_kinds(detector.config, dataset) if has_labels else []
    ids = _category_ids(detector, dataset)
    results = [
        record | {"category_id": ids[number]}
        for objects, image in zip(_detect_all(detector, dataset, progress), dataset.images)
        for record, number in zip(objects.to_coco(image.id), objects.classes)
        if number in ids
    ]
    if out:
        with writing_results(out) as add:
            for record in results:
                add(record)
    return score(results, dataset, kinds)


def _detect_all(
    detector: AnyDetector, dataset: Dataset, progress: Progress | None
) -> Iterator[Detections]:
    check_pictures(dataset.images)
    pictures = (read_labelled_picture(x.path, x.width, x.height) for x in dataset.images)
    if isinstance(detector, Detector) and detector.config.takes_proposals:
        results = map(detector, pictures, proposals_of(dataset, detector.config.test))
    else:
        results = map(detector, pictures)
    for done, found in enumerate(results, 1):
        if progress:
            progress(done, len(dataset.images))
        yield found


def _category_ids(detector: AnyDetector, dataset: Dataset) -> dict[int, int]:
    """The data set's category id for each of the model's classes that it has."""
    own, theirs = detector.categories, dataset.categories
    ids: dict[int, int] = {}
    for spelt in str.casefold, str:  # in any letter case, but the same spelling comes first
        by_name = {spelt(category.name): category.id for category in theirs}
        ids |= {n: by_name[spelt(c.name)] for n, c in enumerate(own, 1) if spelt(c.name) in by_name}
    ids |= {n: c.id for n, c in enumerate(own, 1) if c in theirs}  # names may be used twice
    in_order = {number: category.id for number, category in enumerate(theirs, 1)}
    # Assumed names give way to the order, unless most of them fit and speak against it.
    allows_order = 2 * len(ids) < len(own) or ids.items() <= in_order.items()
    if not detector.knows_categories and len(own) == len(theirs) and allows_order:
        return in_order
    require(
        ids,
        f'The model finds {[c.name for c in own[:5]]}, but the categories of "{dataset.path}" '
        f"are named {[c.name for c in theirs[:5]]}.",
    )
    labelled = {label.category_id for image in dataset.images for label in image.annotations}
    if lacking := [c.name for c in theirs if c.id in labelled - {*ids.values()}]:
        warn(f"The model has no class named as {lacking!r:.300} are, so each scores an AP of 0.")
    return ids
