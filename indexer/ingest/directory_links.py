"""Decides which symlinks in an indexed directory may be read."""

import os
from collections.abc import Mapping, Set
from pathlib import Path
from typing import NamedTuple

from indexer.catalog.directories import Directory, decode_path
from indexer.catalog.directory_files import KnownFile
from indexer.catalog.directory_links import hash_target
from indexer.catalog.job_items import NewItem, Outcome
from indexer.ingest.directory_listing import UNREADABLE_SIZE, DirectoryListing, create_skipped_item
from indexer.ingest.exclusions import find_matching_pattern

EXTERNAL_LINK_OUTCOME = Outcome(
    "skipped",
    "external_link",
    "The link's target is outside the directory, or excluded. Use --follow-links to index it.",
)
_KEPT_LINK_OUTCOME = Outcome(
    "skipped",
    "external_link_kept",
    "The link's target is outside the directory. Its image stays until the link changes.",
)


class LinkDecisions(NamedTuple):
    target_hashes: set[str]
    """Of the external targets that may be read."""
    kept_links: list[NewItem]
    """External links that were indexed without --follow-links, to be reported once."""


def is_external_target(directory: Directory, target: Path) -> bool:
    """`target` must be a resolved path."""
    root = decode_path(directory.path)
    if not target.is_relative_to(root):
        return True
    relative_path = str(target.relative_to(root))
    return find_matching_pattern(relative_path, directory.exclusion_patterns) is not None


def apply_link_policy(
    directory: Directory,
    listing: DirectoryListing,
    known_files: Mapping[bytes, KnownFile],
    approved_hashes: Set[str],
    *,
    follow_links: bool,
) -> LinkDecisions:
    """Replace each external link in `listing` that must not be read with a skipped item."""
    decisions = LinkDecisions(set(), [])
    for path, target in listing.link_targets.items():
        if not is_external_target(directory, target):
            continue
        item, target_hash = listing.files[path], hash_target(target)
        if follow_links or target_hash in approved_hashes:
            decisions.target_hashes.add(target_hash)
        elif directory.has_unchecked_links and _has_indexed_target(known_files.get(path), item):
            decisions.target_hashes.add(target_hash)
            decisions.kept_links.append(NewItem(item.file, _KEPT_LINK_OUTCOME))
        elif item.size != UNREADABLE_SIZE or (path in known_files and known_files[path].image_id):
            listing.files[path] = create_skipped_item(os.fsdecode(path), EXTERNAL_LINK_OUTCOME)
    return decisions


def _has_indexed_target(known: KnownFile | None, item: NewItem) -> bool:
    """The target was not recorded, so only its size and mtime can identify it."""
    if known is None or known.image_id is None:
        return False
    is_unmounted = UNREADABLE_SIZE in (known.size, item.size)
    return is_unmounted or (known.size, known.mtime_ns) == (item.size, item.mtime_ns)
