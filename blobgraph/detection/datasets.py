"""COCO files as training and evaluation need them, and COCO's own categories."""

from collections.abc import Sequence
from pathlib import Path

from blobgraph.detection.config import Config, Stage
from blobgraph.errors import Error, import_extra, require
from blobgraph.experiments import read_picture
from blobgraph.experiments.coco import Category, Dataset, Image, read_coco
from blobgraph.ops import Array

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

_EXIF_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)


def assumed_categories(config: Config) -> list[Category]:
    """For weights that do not say what they were trained on, as Detectron's do not."""
    count = config.model.num_classes - 1
    if count == len(COCO_CATEGORIES):
        return COCO_CATEGORIES
    if count == 1 and config.model.keypoints_on and config.krcnn.num_keypoints == 17:
        return [Category(1, "person", PERSON_KEYPOINTS)]
    return [Category(number, f"class {number}") for number in range(1, count + 1)]


def keypoint_names(categories: Sequence[Category], count: int) -> tuple[str, ...]:
    """Those that the categories give; else COCO's, if there are as many; else none."""
    candidates = [*(category.keypoints for category in categories), PERSON_KEYPOINTS]
    return next((names for names in candidates if len(names) == count), ())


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
    """Look at each file's header, since labels for another size would be silently wrong."""
    pillow = import_extra("PIL.Image", "detection", "Checking images")
    for image in images:
        try:
            with pillow.open(image.path) as picture:
                size = picture.size
                # Not getexif() for every format: for a PNG, it decodes all the pixels.
                if "exif" in picture.info or size != (image.width, image.height):
                    is_turned = picture.getexif().get(_EXIF_ORIENTATION) in _QUARTER_TURNS
                    size = size[::-1] if is_turned else size
        except (OSError, ValueError, pillow.DecompressionBombError) as error:
            raise Error(f'The image "{image.path}" cannot be read ({error}).') from None
        _require_size(image.path, size, (image.width, image.height))


def read_labelled_picture(path: Path, width: int, height: int) -> Array:
    picture = read_picture(path)
    _require_size(path, picture.shape[1::-1], (width, height))
    return picture


def _require_size(path: Path, found: tuple[int, ...], labelled: tuple[int, int]) -> None:
    hint = " Labels must be for the upright photo, as its EXIF tag turns it."
    require(
        found == labelled,
        f'The image "{path}" has {found[0]}x{found[1]} pixels, but its labels are for '
        f"{labelled[0]}x{labelled[1]}.{hint if found[::-1] == labelled else ''}",
    )
