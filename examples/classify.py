"""Name what a photo shows, with a classifier that was trained on ImageNet."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from blobgraph import models
from blobgraph.errors import Error, import_extra

SIDE, CROPPED_SHARE = 224, 0.95
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
CLASS_NAMES = "microsoft/resnet-50"  # timm's repositories do not list them


def read_photo(path: Path) -> np.ndarray:
    """The photo's central square, upright, as a normalised batch of one."""
    image, ops = (
        import_extra(f"PIL.{m}", "images", "Reading photos") for m in ("Image", "ImageOps")
    )
    try:
        with image.open(path) as file:
            photo = ops.exif_transpose(file)
            if photo.mode.startswith("I"):  # 16 bits, which `convert` would clip
                photo = image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
            photo = photo.convert("RGB")
    except (OSError, image.DecompressionBombError) as error:
        raise Error(f"Cannot read the photo {path}: {error}") from None
    side = CROPPED_SHARE * min(photo.size)
    left, top = (photo.width - side) / 2, (photo.height - side) / 2
    square = photo.resize((SIDE, SIDE), image.BICUBIC, (left, top, left + side, top + side))
    return ((np.asarray(square, np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)[None]


def class_names(weights: str, count: int) -> dict[str, str]:
    """Those in a config.json beside the weights, or else ImageNet's, or else none."""
    sources = [weights] * Path(weights).is_dir() + [CLASS_NAMES] * (count == 1000)
    for source in sources:
        try:
            return json.loads(models.locate(source, "config.json").read_bytes())["id2label"]
        except (Error, OSError, KeyError, ValueError):
            continue
    print("No class names were found, so only the numbers are shown.", file=sys.stderr)
    return {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", metavar="PHOTO", type=Path, nargs="+")
    parser.add_argument(
        "--weights",
        default="timm/resnet50.a1_in1k",
        help="a Hugging Face repository, a folder or a safetensors file (default: %(default)s)",
    )
    options = parser.parse_args()
    batch = np.concatenate([read_photo(path) for path in options.photos])
    (logits,) = models.load_classifier(options.weights).run([batch])
    names = class_names(options.weights, logits.shape[1])
    for path, scores in zip(options.photos, logits):
        best, probability = scores.argmax(), 1 / np.exp(scores - scores.max()).sum()
        print(f"{path}: {names.get(str(best), '?')} (class {best}, {probability:.1%})")


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
