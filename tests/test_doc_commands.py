"""Each line of the docs' shell blocks, as written, with options added that make it small."""

import glob
import json
import re
import runpy
import shlex
import shutil
import struct
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from blobgraph import brew, cli, io, model_helper, tracking
from blobgraph.experiments import Position, Snapshot, settings_text, writing_movie
from blobgraph.experiments.snapshots import write_snapshot
from blobgraph.io.onnx import import_onnx
from tests.detection import support as detecting
from tests.quantization import models as quantizing
from tests.ranks import support as ranks
from tests.support import HAS_TIME, PAGES, ROOT, code_blocks, run_python
from tests.tracking.support import moving_square, tiny, training_on, write_sequence

CANNOT_RUN = {
    "pip install ": "changes the environment; the tests' own is installed so",
    "make demo": "installs an environment; test_programs.py runs its program",
    "make test": "is what runs this test",
    "srun ": "needs Slurm",
    "blobgraph track run 0 ": "needs a camera; tracking/test_command.py pretends one",
    "python -m benchmarks ": "takes minutes, and needs the peers",
    "python3 -m benchmarks.gpu_report": "needs a GPU",
}

ONE_PAIR = "BACKBONE.PRETRAINED '' TRAIN.BATCH_SIZE 1 DATASET.VIDEOS_PER_EPOCH 1"
NARROW = "BACKBONE.TYPE resnet18 BACKBONE.KWARGS.used_layers [2,3] ADJUST.KWARGS.out_channels [8,8]"
SMALL_DETECTOR = " ".join(
    shlex.join([key, str(value)])
    for key, value in (detecting.TINY | {"SOLVER.MAX_ITER": 1}).items()
    if key not in ("MODEL.KEYPOINTS_ON", "KRCNN.HEATMAP_SIZE")
)
ADDED = {
    "blobgraph track train --config experiment.yaml": f"{ONE_PAIR} {NARROW} TRAIN.EPOCH 1",
    "blobgraph track train --weights": f"{ONE_PAIR} TRAIN.EPOCH 1",
    "python examples/train_tracker.py": f"--videos 2 {ONE_PAIR} TRAIN.START_EPOCH 8",
    "blobgraph detect train --config examples/": SMALL_DETECTOR,
    "python examples/mnist.py": "--data digits --steps 2",
    "blobgraph profile": "--runs 1",
}


def commands_of(page):
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [" ".join(words) for line in lines if (words := shlex.split(line, comments=True))]


def can_run(command):
    return not command.startswith(tuple(CANNOT_RUN))


def run(command, monkeypatch):
    """In this process, unless the command would leave its mark on it."""
    added = " ".join(options for part, options in ADDED.items() if part in command)
    words = [name for word in command.split() for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
    words, env, count = words + shlex.split(added), {}, None
    while re.match(r"[A-Z_]+=", words[0]):
        env.update([words.pop(0).split("=", 1)])
    if words[:2] == ["mpiexec", "-n"]:
        count, words = words[2], words[3:]
        if not HAS_TIME:
            count = 1 if words[0] == "blobgraph" else 2  # ranks/test_systems.py runs those on two
    program, *arguments = words
    assert program in ("blobgraph", "python"), "run it here, or give the reason in CANNOT_RUN"
    for_python = ["-m", *words] if program == "blobgraph" else arguments
    if count:
        print(ranks.run(count, *for_python, env=env))
    elif env or arguments[0] == "run":
        done = run_python(*for_python, env={"BLOBGRAPH_DEVICE": "", **env} if env else None)
        print(done.stdout, done.stderr)
    elif program == "blobgraph":
        assert cli.main(arguments) == 0
    else:
        monkeypatch.syspath_prepend(Path(arguments[0]).parent)
        monkeypatch.setattr(sys, "argv", arguments)
        runpy.run_path(arguments[0], run_name="__main__")


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Enters an empty checkout, and gives a function that runs a page and returns its output."""
    monkeypatch.chdir(tmp_path)
    for folder in "examples", "tests":
        Path(folder).symlink_to(ROOT / folder)

    def follow(page, last=()):
        commands = filter(can_run, commands_of(page))
        for command in sorted(commands, key=lambda command: command.startswith(last)):
            run(command, monkeypatch)
        return capsys.readouterr().out

    return follow


def test_each_reason_is_still_needed():
    commands = [command for page in PAGES for command in commands_of(page)]
    assert all(any(command.startswith(start) for command in commands) for start in CANNOT_RUN)
    assert all(any(part in command for command in commands) for part in ADDED)


OWN_TESTS = [
    f"docs/{page}.md"
    for page in ("detection", "detectron", "devices", "quantization", "scaling", "tracking")
]


def write_nets():
    model = model_helper.ModelHelper("deploy")
    brew.conv(model, "data", "conv", 3, 2, kernel=3)
    io.write_net(model.net, "predict_net.pb")
    io.write_net(model.param_init_net, "init_net.pb")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p not in OWN_TESTS and any(map(can_run, commands_of(p)))]
)
def test_a_page_about_programs_and_nets(page, follow):
    Path("train.py").write_text("from caffe2.python import core\nprint(core.Net('mine').Name())")
    write_nets()
    assert re.search(r"mine|deploy|Wrote model\.onnx", follow(page))


@pytest.mark.skipif(not shutil.which("g++"), reason="the stand-in for a GPU needs g++")
def test_devices(follow):
    write_nets()
    assert float(re.search(r"after 500 steps: (\S+)", follow("docs/devices.md"))[1]) < 1.8


def test_quantization(follow):
    onnx.save(quantizing.convnet(), "float.onnx")
    for net, name in zip(import_onnx("float.onnx"), ["float_init.pb", "float.pb"]):
        io.write_net(net, name)
    np.savez("inputs.npz", **quantizing.convnet_input(0))
    np.save("batch.npy", quantizing.convnet_input(0)["x"])
    Path("photos").mkdir()
    Image.effect_noise((40, 30), 50).save("photos/noise.png")
    assert follow("docs/quantization.md").count(" of 5. The weights take") == 3


def test_tracking(follow):
    Path("experiment.yaml").write_text(*code_blocks("docs/tracking.md", "yaml"))
    small = Snapshot(tracking.initial_weights(tiny()), Position(0, 0), 0, settings_text(tiny()))
    write_snapshot(small, Path("nanotrackv3.pth"))  # a stand-in, which tells its model too
    for folder in "videos", "VIDEOS", "OTB100":
        frames, boxes = write_sequence(Path(folder, "clip"), 2)
    tracking.write_regions(boxes, "results/mine/clip.txt")
    tracking.write_regions([(1, 1, 5, 5)] * 2, "results/theirs/clip.txt")
    movie = cv2.VideoWriter("clip.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (480, 360))
    for frame in frames:
        movie.write(cv2.resize(frame, (480, 360)))
    movie.release()
    (photo,), (box,) = moving_square(1)
    cv2.imwrite("photo.png", photo)
    label = {"bbox": box, "segmentation": [box.corners().ravel().tolist()]}
    coco = {
        "images": [{"id": 1, "file_name": "photo.png", "width": 160, "height": 120}],
        "categories": [{"id": 1}],
        "annotations": [{"image_id": 1, "category_id": 1, **label}],
    }
    Path("instances_train.json").write_text(json.dumps(coco))

    shown = follow("docs/tracking.md")
    assert len(tracking.read_regions("boxes.txt")) == 2
    assert len(list(tracking.open_video("shown.mp4").frames())) == 2
    assert len(Path("both.txt").read_text().splitlines()) == 4
    assert Path("tuned/checkpoint_e1.safetensors").exists() and Path("tracker.onnx").exists()
    assert Path("for_caffe2/predict_net.pb").exists()
    assert 'ROOT: "data/clips/crop511"' in shown
    assert "CLIPS: 1 videos, used 5000 times" in Path("logs/train.log").read_text()
    assert Path("snapshot/checkpoint_e1.safetensors").exists()
    assert len(list(Path().glob("run/pasted/crop511/*/*.jpg"))) == 10
    scores = tracking.evaluate(tracking.find_videos("VIDEOS"), "results/VIDEOS/checkpoint_e9")
    assert str(scores) in shown
    assert cv2.imread("plots/success.png").shape == (540, 720, 3)


def test_detection(follow):
    Path("train2017").mkdir()
    labels = detecting.write_dataset(Path())
    for name in "train", "val", "instances_train", "instances_val", "person_keypoints_train2017":
        shutil.copy(labels, f"{name}.json")
    for picture in Path().glob("*.png"):
        shutil.copy(picture, "train2017")
    cv2.imwrite("photo.jpg", cv2.imread("0.png"))
    with writing_movie("clip.mp4", 10) as add:
        add(cv2.imread("0.png"))

    need_the_model = "blobgraph detect run", "blobgraph detect export"
    shown = follow("docs/detection.md", last=need_the_model)
    kinds = re.findall(r"(\w+) +AP \d\.\d+ +AP50", shown)
    assert kinds == ["box", "mask", "box", "mask", "box", "keypoint"]
    assert json.loads(Path("results.json").read_text())[0]["file_name"] == "photo.jpg"
    for made in "drawn/photo.jpg", "drawn/clip.mp4", "shown.mp4", "detector.onnx", "detector":
        assert Path(made).exists()


def test_detectron(follow):
    labels = detecting.write_dataset(Path())
    for name in "train", "val", "instances_train", "instances_val":
        shutil.copy(labels, f"{name}.json")
    kinds = re.findall(r"(?m)^(\w+) +A[PR]\S* \d\.\d+", follow("docs/detectron.md"))
    assert kinds == ["box", "proposal", "proposal", "box", "mask"]


@ranks.needs_mpi
def test_scaling(follow):
    """On fewer ranks, unless BLOBGRAPH_SLOW_TESTS is set."""
    write_sequence(Path("clip"), 2)
    crops = tracking.prepare(tracking.video_frames("clip"), "crops")
    changes = training_on(crops, "tracker") | {"TRAIN.EPOCH": 1, "TRAIN.BATCH_SIZE": 1}
    Path("tracker.yaml").write_text(settings_text(tiny(changes)))
    config = detecting.tiny_config(
        detecting.write_dataset(Path()),
        SOLVER__MAX_ITER=1,
        MODEL__MASK_ON=False,
        MODEL__KEYPOINTS_ON=False,
    )
    Path("detector.yaml").write_text(settings_text(config))
    Path("digits").mkdir()
    for part in "train", "t10k":
        images = struct.pack(">4I", 0x803, 4, 28, 28) + np.ones((4, 28, 28), np.uint8).tobytes()
        Path(f"digits/{part}-images-idx3-ubyte").write_bytes(images)
        Path(f"digits/{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I4x", 0x801, 4))

    shown = follow("docs/scaling.md")
    assert Path("tracker/checkpoint_e1.safetensors").exists()
    assert shown.count("The trained model") == shown.count("test accuracy") == 1
