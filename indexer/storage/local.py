"""A blob store in a local directory."""

import filecmp
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from indexer.storage.atomic_files import create_partial_file, delete_stale_partial_files, sync_path
from indexer.storage.permissions import create_private_directory


class LocalBlobStore:
    def __init__(self, root: Path) -> None:
        self.location = str(root)
        self._root = root
        create_private_directory(root)
        delete_stale_partial_files(root)

    def put_blobs(self, contents: Mapping[str, bytes | Path]) -> None:
        with ExitStack() as stack:
            renames: list[tuple[Path, Path]] = []
            unsynced_directories: set[Path] = set()
            for name, content in contents.items():
                path = self._root / name
                unsynced_directories.add(path.parent)
                if _has_content(path, content):
                    continue
                partial_path = stack.enter_context(create_partial_file(self._root))
                if not path.parent.exists():
                    create_private_directory(path.parent)
                    unsynced_directories |= {path.parent.parent, self._root}
                if isinstance(content, Path):
                    shutil.copyfile(content, partial_path)
                else:
                    partial_path.write_bytes(content)
                renames.append((partial_path, path))
            # Each step runs for all files before the next, so that they share journal commits.
            for partial_path, _ in renames:
                sync_path(partial_path)
            for partial_path, path in renames:
                partial_path.replace(path)
            for directory in unsynced_directories:
                sync_path(directory)

    @contextmanager
    def fetch_blob(self, name: str) -> Iterator[Path]:
        path = self._root / name
        path.stat()  # Raises FileNotFoundError.
        yield path

    def delete_blobs(self, names: Sequence[str]) -> None:
        for name in names:
            (self._root / name).unlink(missing_ok=True)

    def list_blobs(self) -> Iterator[str]:
        return (path.relative_to(self._root).as_posix() for path in self._root.glob("*/*/*"))


def _has_content(path: Path, content: bytes | Path) -> bool:
    try:
        if isinstance(content, Path):
            return filecmp.cmp(path, content, shallow=False)
        return path.read_bytes() == content
    except OSError:
        return False
