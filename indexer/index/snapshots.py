"""Index snapshot files: .npz archives, whose checksums are verified when they are read."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from descriptors.extractor import DescriptorConfig
from indexer.catalog.collections import Collection
from indexer.index.id_map import NamedArrays
from indexer.storage.atomic_files import write_atomically

logger = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    collection_uuid: str
    version: int
    token: str
    """Random, and also stored in the catalog. A snapshot whose token is missing is discarded."""
    arrays: NamedArrays


def get_snapshot_path(
    cache_directory: Path, collection: Collection, config: DescriptorConfig
) -> Path:
    return cache_directory / f"{collection.uuid}-{config.descriptor_id}.npz"


def save_snapshot(path: Path, snapshot: Snapshot) -> None:
    header = np.array([snapshot.collection_uuid, str(snapshot.version), snapshot.token])
    with write_atomically(path) as output:
        np.savez(output, allow_pickle=False, _stamp=header, **snapshot.arrays)


def load_snapshot(path: Path) -> Snapshot | None:
    """Return None if the file is missing or corrupt."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        collection_uuid, version, token = arrays.pop("_stamp").tolist()
        return Snapshot(collection_uuid, int(version), token, arrays)
    except FileNotFoundError:
        return None
    except Exception as error:  # On a corrupt file, zipfile and NumPy raise many exception types.
        logger.warning("snapshot %s is corrupt (%s); the index will be rebuilt", path.name, error)
        return None
