"""Train a small SiamRPN++ on a CPU, from an ImageNet backbone and a few labelled photos.

    python examples/train_tracker.py --coco instances_train.json instances_val.json --out run

It needs boxes and polygon masks in COCO's format, and no video. Started again, it resumes.
"""

import argparse
import sys
from pathlib import Path

from pasted_videos import pasted_videos

from blobgraph import tracking
from blobgraph.errors import Error, require
from blobgraph.experiments import coco, data_digest

CONFIG = Path(__file__).with_name("tracker_cpu.yaml")
LEAST_SIDE = 16


def stills(annotations: list[Path]) -> list[tracking.LabelledFrame]:
    """Each object that is large enough to be told from others, as a video of its own."""
    return [
        frame._replace(video=f"{number}/{frame.video}_{track}", boxes={0: box})
        for number, path in enumerate(annotations)
        for frame in tracking.coco_frames(path)
        for track, box in frame.boxes.items()
        if min(box.width, box.height) >= LEAST_SIDE
    ]


def claim(out: Path, annotations: list[Path], videos: int) -> None:
    """Crops are made only once, so the folder must not hold those of other photos."""
    digest = data_digest([b"%d" % videos], annotations)
    claims = [path.suffix[1:] for path in out.glob("sources.*")]
    require(
        claims in ([], [digest]),
        f'"{out}" holds the crops for other --coco or --videos. Choose another --out.',
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / f"sources.{digest}").touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--coco", type=Path, nargs="+", action="extend", required=True, metavar="JSON"
    )
    parser.add_argument("--out", type=Path, required=True, help="a folder for data and weights")
    parser.add_argument("--videos", type=int, default=1500, help="how many to make of the photos")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE")
    options = parser.parse_args()

    places = ["TRAIN.SNAPSHOT_DIR", options.out, "TRAIN.LOG_DIR", options.out]
    sources = {
        "STILLS": stills(options.coco),
        "PASTED": pasted_videos([coco.read_coco(path) for path in options.coco], options.videos),
    }
    claim(options.out, options.coco, options.videos)
    for name, frames in sources.items():
        folder = options.out / name.lower()
        places += [f"DATASET.{name}.ROOT", folder / "crop511"]
        places += [f"DATASET.{name}.ANNO", folder / "train.json"]
        if not (folder / "train.json").exists():
            print(f"Cropping into {folder}", flush=True)
            tracking.prepare(frames, folder)
    weights = tracking.train(tracking.Settings.load(CONFIG, places + options.overrides))
    print(f"Try: blobgraph track eval VIDEOS --config {CONFIG} --weights {weights}")


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
