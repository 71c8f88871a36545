"""Downloading weights into a cache. Nothing here runs code from the network."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import urllib.parse
import urllib.request
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.core.namespaces import not_implemented
from workbench.display.notation import byte_size
from workbench.formats.files import replacing
from workbench.serialization import load as _load

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

_PATIENCE = 60  # Seconds of silence from a server.
_BAR_WIDTH = 30
_folder: str | None = None


def get_dir() -> str:
    """The cache, which is PyTorch's: `$TORCH_HOME/hub`, or else `~/.cache/torch/hub`."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("TORCH_HOME") or Path(caches, "torch")
    return _folder or str(Path(home, "hub").expanduser())


def set_dir(d: str | os.PathLike[str]) -> None:
    """Use another folder as the cache."""
    global _folder
    _folder = str(Path(d).expanduser())


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetch a file. `dst` changes only if all of it arrives, and its SHA-256 has `hash_prefix`."""
    if urllib.parse.urlsplit(url).scheme not in ("http", "https", "file"):
        raise ValueError(f"expected an http, https or file URL, got {url!r}")
    request = urllib.request.Request(url, headers={"User-Agent": "workbench.hub"})
    digest, received, shown = hashlib.sha256(), 0, ""
    with (
        replacing(Path(dst).expanduser()) as draft,
        urllib.request.urlopen(request, timeout=_PATIENCE) as response,
        draft.open("wb") as file,
    ):
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else None
        while block := response.read(1 << 18):
            file.write(block)
            digest.update(block)
            received += len(block)
            if progress and (line := _progress(received, total)) != shown:
                print(f"\r{(shown := line)}", end="", file=sys.stderr, flush=True)
        if shown:
            print(file=sys.stderr)
        if total is not None and received != total:
            raise ConnectionError(f"{url} ended after {received:,} of {total:,} bytes")
        if hash_prefix is not None and not digest.hexdigest().startswith(hash_prefix.lower()):
            raise RuntimeError(
                f'invalid hash value (expected "{hash_prefix}", got "{digest.hexdigest()}")'
            )


def _progress(received: int, total: int | None) -> str:
    if not total:
        return f"{received >> 20} MiB"
    bar = "#" * (_BAR_WIDTH * received // total)
    return f"{100 * received // total:3}% [{bar:{_BAR_WIDTH}}] of {byte_size(total)}"


def load_state_dict_from_url(
    url: str,
    model_dir: str | os.PathLike[str] | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """`wb.load` a checkpoint, which is downloaded unless it is in `model_dir` or the cache.

    With `check_hash`, its name must be like `resnet-<start of its SHA-256>.pth`.
    """
    name = file_name or urllib.parse.urlsplit(url).path.rpartition("/")[2]
    if not file_name and (name in ("", ".", "..") or re.search(r"[\\:]", name)):
        raise ValueError(f"{url} does not end in a file's name; pass file_name=")
    folder = Path(get_dir(), "checkpoints") if model_dir is None else Path(model_dir).expanduser()
    path = folder / name
    if not path.exists():
        match = re.search(r"-([a-f0-9]+)\.", name) if check_hash else None
        if check_hash and match is None:
            raise ValueError(f"check_hash=True needs a name like model-1a2b3c4d.pth, got {name!r}")
        path.parent.mkdir(parents=True, exist_ok=True)
        print(f'Downloading: "{url}" to {path}')
        download_url_to_file(url, path, match and match[1], progress)
    return _load(path, map_location, weights_only=weights_only)


if not TYPE_CHECKING:

    def __getattr__(name):
        raise not_implemented(__name__, name)
