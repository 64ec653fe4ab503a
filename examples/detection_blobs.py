"""Walk one minibatch through a detector's training net, and print every blob and its producer.

python examples/detection_blobs.py --data instances_train.json [--config YAML] [KEY VALUE]...
"""

import argparse
import sys
from pathlib import Path

from blobgraph import detection
from blobgraph.errors import Error
from blobgraph.experiments import Position

RECIPE = Path(__file__).with_name("pennfudan_mask_rcnn.yaml")
CHAPTERS = {  # by the first blob of each
    "data": "From the loader's threads, through the BlobsQueue",
    "conv1": "ResNet",
    "fpn_inner_": "The feature pyramid",
    "conv_rpn_": "The region proposal network and its losses, level by level",
    "rpn_rois_": "Proposals",
    "rois": "The sampled RoIs, their targets, and their pyramid levels",
    "roi_feat_": "The box head",
    "_[mask]_": "The mask head",
    "_[pose]_": "The keypoint head",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", required=True, help="a COCO file")
    parser.add_argument("--config", default=RECIPE, help=f"(default: {RECIPE.name})")
    parser.add_argument("--all", action="store_true", help="also the gradients and the update")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE")
    options = parser.parse_args()

    overrides = ["TRAIN.DATASETS", options.data, *options.overrides]
    trainer = detection.Trainer(detection.load_config(options.config, overrides), keep_blobs=True)
    try:
        trainer.begin(Position(), None)  # fills the parameters, and starts the loader
        losses = trainer.compute(Position())  # one RunNet
    finally:
        trainer.close()

    chapters = dict(CHAPTERS)
    for op in trainer.model.net.Proto().op:
        if op.output[0] == f"{trainer.model.losses[0]}_grad":
            if not options.all:
                break
            print("\nThe gradients, and then the update")
        first = op.output[0].removeprefix("gpu_0/")
        if start := next((start for start in chapters if first.startswith(start)), None):
            print(f"\n{chapters.pop(start)}")
        producer = f"{op.type} {op.name}".strip()
        for blob in op.output:
            array = trainer.workspace.FetchBlob(blob)
            shape = f"{array.dtype}{list(array.shape)}"
            print(f"  {blob:48} {shape:26} {producer}{', in place' * (blob in op.input)}")
    print("\n" + "\n".join(f"{name:24} {value:.4f}" for name, value in losses.items()))


if __name__ == "__main__":
    try:
        main()
    except Error as error:
        sys.exit(str(error))
