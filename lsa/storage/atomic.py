"""Replace a file atomically, so that a failed write leaves the previous file intact."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock

from lsa.errors import InputError
from lsa.storage.output_registry import register_output

_DRAFT_DIRECTORY = re.compile(r"\.draft-[0-9a-f]{12}")
_LOCK_NAME = "writer.lock"


def check_writable(path: str | os.PathLike[str]) -> None:
    if os.path.isdir(path):
        raise InputError(f"{path} is a directory; give the name of a file to write.")
    if not os.path.exists(path):
        if not os.path.isdir(directory := os.path.dirname(os.path.realpath(path))):
            raise InputError(f"Cannot write {path}: there is no directory {directory}.")
    elif not os.access(path, os.W_OK):  # A rename would ignore the file's permissions.
        raise InputError(f"Cannot write {path}: it is read-only.")


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path with the suffix of `path`, and rename it to `path` if the block succeeds.

    The draft is in a private directory, which may also hold scratch files. If the process is
    killed, the next write to the same parent directory removes it.
    """
    check_writable(path)
    if os.path.exists(path) and not os.path.isfile(path):  # Write directly to a device or pipe.
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    _remove_abandoned_drafts(target.parent)
    directory = target.with_name(f".draft-{os.urandom(6).hex()}")
    with ExitStack() as stack:
        directory.mkdir(0o700)
        stack.callback(shutil.rmtree, directory, ignore_errors=True)
        with suppress(OSError):  # Without locks in the file system, no draft is ever removed.
            stack.enter_context(FileLock(directory / _LOCK_NAME))
        draft = directory / f"draft{Path(path).suffix}"
        draft.touch()
        yield draft
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        with suppress(OSError):  # There is no previous file, or the file system has no modes.
            shutil.copymode(target, draft)
        os.replace(draft, target)
        register_output(target)


def _remove_abandoned_drafts(parent: Path) -> None:
    """Remove each draft directory whose writer took its lock and no longer holds it."""
    names = []
    with suppress(OSError):  # A directory can be writable without being readable.
        names = os.listdir(parent)
    for directory in (parent / name for name in names if _DRAFT_DIRECTORY.fullmatch(name)):
        with suppress(OSError):  # Including the timeout for a lock that is held.
            # A writer creates its draft only once it has the lock.
            if not directory.is_symlink() and any(directory.glob("draft*")):
                FileLock(directory / _LOCK_NAME).acquire(timeout=0).lock.release()
                shutil.rmtree(directory)
