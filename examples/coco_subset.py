"""Write a COCO file with only the first few images that show people with keypoints.

A model that cannot learn a few images by heart has a fault, so this is a quick first check.

    python examples/coco_subset.py person_keypoints_train2017.json few.json [--images 4]
"""

import argparse
import json
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--images", type=int, default=4, help="how many (default: 4)")
    options = parser.parse_args()

    content = json.loads(options.source.read_bytes())
    posed = {a["image_id"] for a in content["annotations"] if any(a.get("keypoints", ()))}
    chosen = sorted(posed)[: options.images]
    content["images"] = [image for image in content["images"] if image["id"] in chosen]
    content["annotations"] = [a for a in content["annotations"] if a["image_id"] in chosen]
    options.target.write_text(json.dumps(content))
    print(f"{len(chosen)} images with {len(content['annotations'])} people")


if __name__ == "__main__":
    main()
