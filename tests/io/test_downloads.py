import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trustme

from blobgraph import io, models
from tests.https import Reply, serving

WEIGHTS = {"w": np.arange(50_000, dtype=np.float32)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as server:
        yield server


@pytest.fixture(params=[".pkl", ".safetensors", ".npz"])
def data(request, tmp_path):
    io.write_weights(WEIGHTS, path := tmp_path / f"weights{request.param}")
    return path.read_bytes()


def test_weights_are_fetched_once_and_kept_by_their_whole_address(server, data, capsys):
    server.replies["/a/model?raw=1"] = Reply(status=302, headers={"Location": "/real"})
    server.replies["/real"] = Reply(data)
    for _ in range(2):
        found = models.load_weights(f"{server.address}/a/model?raw=1")
        np.testing.assert_array_equal(found["w"], WEIGHTS["w"])
    assert server.requests == ["/a/model?raw=1", "/real"]
    assert "model:" in capsys.readouterr().err
    with pytest.raises(RuntimeError, match=r'download ".*/b/model": .* 404 .Not Found'):
        models.locate(f"{server.address}/b/model")


def test_what_fails_is_not_kept(server, data, tmp_path):
    failures = {
        "web page": Reply(b"<!DOCTYPE html><p>Please sign in."),
        "is empty": Reply(),
        "broke off .IncompleteRead": Reply(data[:-9], headers={"Content-Length": len(data)}),
        "not a whole file": Reply(data[:-9], headers={}),
        "broke off": Reply(status=0),
        "answers 503": Reply(data, 503),
    }
    for complaint, server.replies["/w"] in failures.items():
        with pytest.raises(
            RuntimeError, match=f'Cannot download "{server.address}/w".*{complaint}'
        ):
            io.download_weights(f"{server.address}/w")
        assert not list((tmp_path / "cache/downloads").iterdir())
    server.replies["/w"] = Reply(data)
    assert io.download_weights(f"{server.address}/w").read_bytes() == data


def test_an_unknown_certificate_is_refused(server, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "authority.pem")
    with pytest.raises(RuntimeError, match=r"could not be verified.*CERTIFICATE_VERIFY_FAILED"):
        io.download_weights(f"{server.address}/w")
    assert not server.requests


def test_plain_http_is_refused_also_after_a_redirect(server):
    plain = server.address.replace("https", "http") + "/w"
    server.replies["/w"] = Reply(status=301, headers={"Location": plain})
    for address in plain, f"{server.address}/w":
        with pytest.raises(RuntimeError, match="Only https is fetched"):
            models.locate(address)


def test_no_message_shows_a_password_or_a_token(server):
    signed = "/w?token=SECRET"
    plain = server.address.replace("https", "http") + signed
    for reply in Reply(status=403), Reply(status=0), Reply(b"", 302, {"Location": plain}):
        server.replies[signed] = reply
        for start in server.address, "https://[", plain:
            with pytest.raises(RuntimeError, match="Cannot download") as caught:
                io.download_weights(start.replace("//", "//me:SECRET@") + signed)
            assert "SECRET" not in str(caught.value)


def test_queries_tell_files_apart(server, tmp_path):
    for number in range(2):
        io.write_weights({"w": np.array(number)}, tmp_path / "w.npz")
        server.replies[f"/get?id={number}"] = Reply((tmp_path / "w.npz").read_bytes())
        assert models.load_weights(f"{server.address}/get?id={number}")["w"] == number


def test_downloads_at_the_same_time_share_one_file(server, data, tmp_path):
    server.replies["/w"], start = Reply(data), threading.Barrier(3)

    def download(address):
        start.wait()
        return io.download_weights(address).read_bytes()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(download, [f"{server.address}/w"] * 3)) == [data] * 3
    assert len(list((tmp_path / "cache/downloads").rglob("*"))) == 2  # its folder, and itself


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/downloads").write_text("in the way")
    with pytest.raises(RuntimeError, match=r"downloads. takes no files.*BLOBGRAPH_CACHE_DIR"):
        io.download_weights(f"{server.address}/w")


@pytest.mark.parametrize("path", ["/", "/..", "/%2e%2e%2fw", "/" + "w" * 300])
def test_any_name_stays_in_the_cache(server, tmp_path, path):
    io.write_weights(WEIGHTS, tmp_path / "w.npz")
    for seen in path, "/", "/..%2Fw":
        server.replies[seen] = Reply((tmp_path / "w.npz").read_bytes())
    assert io.download_weights(server.address + path).parents[1] == tmp_path / "cache/downloads"


@pytest.mark.parametrize("address", ["https://", "https://[::1/w.pkl"])
def test_a_malformed_address(server, address):
    with pytest.raises(RuntimeError, match="no valid address"):
        io.download_weights(address)
