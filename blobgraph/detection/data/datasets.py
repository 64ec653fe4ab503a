"""COCO files as training and evaluation need them, and COCO's own categories."""

from collections.abc import Sequence
from pathlib import Path

from blobgraph.detection.config import Config, Stage
from blobgraph.errors import require
from blobgraph.experiments import check_picture
from blobgraph.experiments.coco import Category, Dataset, Image, read_coco

_PAIRS = "eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
PERSON_KEYPOINTS = ("nose", *(f"{side}_{part}" for part in _PAIRS for side in ("left", "right")))

_COCO_NAMES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,"
    "backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,"
    "knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,"
    "chair,couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,"
    "cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,"
    "hair drier,toothbrush"
)
COCO_CATEGORIES = [Category(n, name) for n, name in enumerate(_COCO_NAMES.split(","), 1) if name]


def assumed_categories(config: Config) -> list[Category]:
    """The categories to assume for weights that name none, as Detectron's files do not."""
    count = config.model.num_classes - 1
    if count == len(COCO_CATEGORIES):
        return COCO_CATEGORIES
    if count == 1 and config.model.keypoints_on and config.krcnn.num_keypoints == 17:
        return [Category(1, "person", PERSON_KEYPOINTS)]
    return [Category(number, f"class {number}") for number in range(1, count + 1)]


def keypoint_names(categories: Sequence[Category], count: int) -> tuple[str, ...]:
    """The keypoints' names: from the categories, or COCO's if the number fits, or else none."""
    candidates = [*(category.keypoints for category in categories), PERSON_KEYPOINTS]
    return next((names for names in candidates if len(names) == count), ())


def are_cocos(keypoints: Sequence[str]) -> bool:
    """Whether these are the 17 of COCO in its order, however their sides are spelt."""
    parts = [name.rpartition("_")[2] for name in PERSON_KEYPOINTS]
    return len(keypoints) == len(parts) and all(
        part[:3] in name.lower() for part, name in zip(parts, keypoints)
    )


def read_datasets(stage: Stage) -> list[Dataset]:
    """The data sets of `config.train` or `config.test`."""
    key, paths, folders = f"{stage.group}.DATASETS", stage.datasets, stage.image_dirs
    remedy = f"Give the path of a COCO JSON file, with --data or as {key}."
    require(paths, f"There is no data set. {remedy}")
    for path in paths:
        is_file_name = Path(path).suffix or Path(path).exists()
        require(is_file_name, f'"{path}" is no file, and there is no catalogue of names. {remedy}')
    require(
        len(folders) in (0, 1, len(paths)),
        f"{stage.group}.IMAGE_DIRS must hold one folder, or one for each of {key}.",
    )
    return [
        read_coco(path, folders[number % len(folders)] if folders else None)
        for number, path in enumerate(paths)
    ]


def check_pictures(images: Sequence[Image]) -> None:
    for image in images:
        check_picture(image.path, image.width, image.height)
