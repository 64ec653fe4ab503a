"""Weights that are named by their address."""

import hashlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from blobgraph import settings
from blobgraph.errors import Error, import_extra, require
from blobgraph.files import naming, without_secrets
from blobgraph.io.weights import read_checkpoint

_SILENT_SECONDS = 30
_CHUNK_BYTES = 1 << 16
_ONLY_HTTPS = "Only https is fetched, since anyone on the way could change what else arrives."


def download_weights(address: str, read: Callable[[Path], object] = read_checkpoint) -> Path:
    """The file in blobgraph's cache that holds the weights at this https address.

    They are fetched the first time, and kept only if `read` takes them, as `read_net` does a net.
    """
    with naming("download", address):
        require(_is_secure(address), f"{_ONLY_HTTPS} Use https, or give a file's path.")
        shown = without_secrets(address)
        name = re.sub(r"[^\w.-]", "_", shown.partition("?")[0].rpartition("/")[2], flags=re.A)
        digest = hashlib.sha256(shown.encode(errors="replace")).hexdigest()[:16]
        downloads = settings.cache_folder() / "downloads"
        path = downloads / digest / (name[-100:].strip(".") or "weights")
        if path.is_file():
            return path
        try:
            downloads.mkdir(parents=True, exist_ok=True)
            drafts = tempfile.TemporaryDirectory(".part", ".", downloads)
        except OSError as error:
            raise Error(
                f'The cache "{downloads}" takes no files ({error.strerror}). Set '
                "BLOBGRAPH_CACHE_DIR to a folder that you can write to."
            ) from None
        with drafts as folder:
            draft = Path(folder, path.name)
            _fetch(address, draft)
            _check(draft, read)
            path.parent.mkdir(exist_ok=True)
            return draft.replace(path)


def _is_secure(address: str) -> bool:
    return address.lower().startswith("https://")


def _check_redirect(response: Any, **_: Any) -> None:
    if response.is_redirect:
        target = urljoin(response.url, response.headers["location"])
        require(
            _is_secure(target), f"It leads on to {without_secrets(target)!r:.200}. {_ONLY_HTTPS}"
        )


def _fetch(address: str, draft: Path) -> None:
    pooch, tqdm, requests = (
        import_extra(name, "weights", "Downloading weights")
        for name in ("pooch", "tqdm", "requests")
    )
    hooks = {"response": _check_redirect}
    # Pooch sets the true total. The delay keeps the bar from showing before that.
    with tqdm.tqdm(desc=draft.name, total=1, unit="B", unit_scale=True, delay=0.1) as bar:
        download = pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=_SILENT_SECONDS, hooks=hooks)
        try:
            download(address, draft, None)
        except requests.HTTPError as error:
            status = f"{error.response.status_code} {error.response.reason!r:.80}"
            raise Error(f"The server answers {status}. Check the address.") from None
        except requests.exceptions.SSLError as error:
            raise Error(f"The server could not be verified ({_root(error)}).") from None
        except ValueError:  # whose text would repeat the address, with its secrets
            raise Error("It is no valid address.") from None
        except requests.RequestException as error:
            raise Error(
                f"The connection failed or broke off ({_root(error)}). Try again, or download the "
                "file in another way and give its path."
            ) from None


def _root(error: BaseException) -> BaseException:
    """The first cause, which the HTTP client wraps several times."""
    cause = error.__cause__ or error.__context__
    return _root(cause) if cause else error


def _check(draft: Path, read: Callable[[Path], object]) -> None:
    try:
        read(draft)
    except Error as error:
        reason = str(error).rpartition(f'"{draft}": ')[2]
        raise Error(f"What came is not a whole file of the right kind. {reason}") from None
