"""The disk cache. Whatever is wrong with it costs a compilation, and nothing else."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

MAX_BYTES = 512 << 20
_SHELVES = 64  # each is kept within its share, so no writer has to look at all entries
_SUFFIX, _UNFINISHED = ".entry", ".unfinished"
_DIGEST = hashlib.sha256().digest_size


def folder() -> Path:
    given = os.environ.get("ANFIR_CACHE_DIR")
    return Path(given).expanduser() if given else platformdirs.user_cache_path("anfir")


def key_of(*parts: str | bytes) -> str:
    encoded = (x if isinstance(x, bytes) else x.encode(errors="backslashreplace") for x in parts)
    return hashlib.sha256(b"".join(hashlib.sha256(x).digest() for x in encoded)).hexdigest()


def _path(key: str) -> Path:
    return folder() / f"shelf{int(key[:4], 16) % _SHELVES}" / (key + _SUFFIX)


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def load(key: str) -> bytes | None:
    """An entry is machine code, so one that anybody else could have written is passed over."""
    with contextlib.suppress(OSError), _path(key).open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid == os.geteuid() and not status.st_mode & 0o022:
            checksum, data = file.read(_DIGEST), file.read()
            if checksum == _checksum(key, data):
                with contextlib.suppress(OSError):
                    os.utime(file.fileno())
                return data
    return None


def store(key: str, data: bytes) -> None:
    path = _path(key)
    with contextlib.suppress(OSError):
        for level in (path.parent.parent, path.parent):
            level.mkdir(0o700, parents=True, exist_ok=True)
        handle, unfinished = tempfile.mkstemp(_UNFINISHED, dir=path.parent)
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(key, data) + data)
            os.replace(unfinished, path)
        finally:
            Path(unfinished).unlink(missing_ok=True)
        _trim(path.parent)


def _files(shelf: Path) -> Iterator[tuple[os.stat_result, Path]]:
    """Only ours: the folder may be one that holds other things."""
    for path in shelf.iterdir() if shelf.is_dir() else ():
        with contextlib.suppress(FileNotFoundError):
            if path.suffix in (_SUFFIX, _UNFINISHED):
                yield path.stat(), path


def _trim(shelf: Path) -> None:
    """What was used last stays."""
    room = MAX_BYTES // _SHELVES
    for status, path in sorted(_files(shelf), key=lambda pair: -pair[0].st_mtime_ns):
        if (room := room - status.st_size) < 0:
            path.unlink(missing_ok=True)


def entries() -> list[tuple[Path, int]]:
    """Each with its size in bytes."""
    shelves = (folder() / f"shelf{k}" for k in range(_SHELVES))
    return [(path, status.st_size) for shelf in shelves for status, path in _files(shelf)]


def clear() -> None:
    for path, _ in entries():
        path.unlink(missing_ok=True)
