"""Moving staged files into their directory, with a rollback after any failure."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sparkimb.errors import SparkimbError
from sparkimb.io.paths import WritablePath

PathT = TypeVar("PathT", bound=WritablePath)


@contextmanager
def create_staging_path(target: PathT) -> Iterator[PathT]:
    """Yield an unused path in a hidden sibling of `target`, which is removed afterwards."""
    directory = target.parent / f".sparkimb-new-{uuid.uuid4().hex}"
    try:
        directory.make_directory()
        yield directory / target.name
    finally:
        directory.delete()


def commit_staged_paths(staged: PathT, target: PathT, relative_paths: Sequence[str]) -> None:
    """Replace each relative path of `target` with that of `staged`; "" is the whole directory.

    The old files are kept in a hidden sibling of `target` until all the new ones are in place.
    """
    backup_directory = target.parent / f".sparkimb-old-{uuid.uuid4().hex}"
    backup = backup_directory / target.name
    moves = [(target / p, backup / p) for p in relative_paths if (target / p).exists()]
    moves += [(staged / p, target / p) for p in relative_paths]
    started: list[tuple[PathT, PathT]] = []
    try:
        for source, destination in moves:
            started.append((source, destination))
            _move(source, destination)
    except BaseException as error:
        try:
            for source, destination in reversed(started):
                _undo_move(source, destination)
        except Exception:
            raise SparkimbError(
                f"Replacing {target} failed ({error}), and so did restoring it. The old files "
                f"that it lacks are in {backup}: move them back."
            ) from error
        backup_directory.delete()
        raise
    backup_directory.delete()


def _move(source: PathT, destination: PathT) -> None:
    # An object store with real directories deletes emptied ones late, and refuses to replace them.
    if destination.is_directory() and not any(destination.list_files()):
        for file in list(source.list_files()):
            _move(source / file, destination / file)
    else:
        destination.parent.make_directory()
        source.rename(destination)


def _undo_move(source: PathT, destination: PathT) -> None:
    """Undo a move that may be partial: an object store copies and deletes file by file."""
    if not destination.exists():
        return
    if not source.exists():
        source.parent.make_directory()
        destination.rename(source)
        return
    for file in list(destination.list_files()) if destination.is_directory() else []:
        _undo_move(source / file, destination / file)
    destination.delete()
