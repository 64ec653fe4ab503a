import numpy as np
import onnx
import pytest
from PIL import Image

from blobgraph.cli import main
from blobgraph.io import read_net, write_net
from blobgraph.io.onnx import import_onnx
from blobgraph.quantization.pictures import picture_sample
from blobgraph.workspace import Predictor
from tests.quantization.models import convnet, error_of, mlp, mlp_input, session


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(mlp(), "mlp.onnx")
    onnx.save(convnet(), "convnet.onnx")
    for net, name in zip(import_onnx(mlp()), ["init.pb", "predict.pb"]):
        write_net(net, name)
    np.save("a.npy", mlp_input(0)["x"])
    np.savez("b.npz", **mlp_input(1))
    np.save("objects.npy", np.array([print], object))
    (tmp_path / "pictures").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(4, 12, 16, 3))):
        Image.fromarray(np.uint8(pixels)).save(f"pictures/{number}.png")


def test_nets_and_arrays_give_nets_or_onnx(capsys):
    start, feed = "quantize predict.pb --init init.pb a.npy b.npz --exclude second", mlp_input(2)
    assert main(f"{start} -o int8.pb --init-output int8_init.pb".split()) == 0
    assert main(f"{start} -o int8.onnx".split()) == 0
    printed = capsys.readouterr().out
    assert printed.count("but not on Caffe2") == 1
    assert "Layers in Int8: 2 of 3. The weights take 3.41 KiB instead of 5.69 KiB" in printed
    (want,) = session(mlp()).run(None, feed)
    for model in Predictor("int8.onnx"), Predictor(*map(read_net, ["int8_init.pb", "int8.pb"])):
        assert 0.001 < error_of(model.run(feed)[0], want) < 0.05


def test_a_folder_of_pictures():
    command = "quantize convnet.onnx pictures -o int8.onnx --shape x=1,3,12,12 --mean 128 --std 64"
    assert main(command.split()) == 0
    pixels = np.asarray(Image.open("pictures/0.png"), np.float32)[None, :, 2:14]
    feed = {"x": (pixels.transpose(0, 3, 1, 2) - 128) / 64}
    (want,) = session(convnet()).run(None, feed)
    assert error_of(Predictor("int8.onnx").run(feed)[0], want) < 0.04


def test_the_order_of_a_pictures_channels_and_axes(tmp_path):
    Image.new("RGB", (9, 20), (10, 20, 30)).save(path := tmp_path / "plain.png")
    assert picture_sample(path, (3, 4, 5), [0, 0, 10], [10])[0, :, 3, 4].tolist() == [1, 2, 2]
    assert picture_sample(path, (4, 5, 3), [0], [1], bgr=True)[0, 3, 4].tolist() == [30, 20, 10]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mlp.onnx a.npy -o mlp.onnx", "would destroy"),
        ("mlp.onnx a.npy -o out.pb", "--init-output"),
        ("predict.pb a.npy -o out.onnx", "--init"),
        ("mlp.onnx objects.npy -o out.onnx", '"objects.npy": It is no whole array'),
        ("mlp.onnx missing.npy -o out.onnx", "missing.npy"),
        ("mlp.onnx photos -o out.onnx --mean 0 --std 1", 'folder of samples named "photos"'),
        ("mlp.onnx a.npy --mean 3 -o out.onnx", "are for pictures"),
        ("convnet.onnx pictures -o out.onnx", "--mean and --std"),
        ("convnet.onnx pictures -o out.onnx --mean 0 --std 255", "--shape data="),
        (
            "convnet.onnx pictures -o out.onnx --mean 0,1 --std 9 --shape x=1,3,8,8",
            "1 or 3",
        ),
    ],
)
def test_mistakes(words, message, capsys, tmp_path):
    assert main(["quantize", *words.split()]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out.*"))
