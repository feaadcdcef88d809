"""Matches the `file` of each manifest row to a path."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from indexer.ingest.exclusions import get_exclusion_reason, split_path
from indexer.ingest.manifests.rows import ManifestRow, create_line_error, format_value


@dataclass(slots=True)
class _SuffixNode:
    """A node of a trie whose edges are path components, from the file name to the root."""

    children: dict[str, _SuffixNode] = field(default_factory=dict)
    exact_ids: list[int] = field(default_factory=list)
    """Paths that equal this suffix."""
    below_top_ids: list[int] = field(default_factory=list)
    """Paths that equal it after removing the top-level directory that all paths share."""
    longer_ids: list[int] = field(default_factory=list)


class PathIndex:
    """Looks up paths by suffix. `normalize` is applied to both paths and queries."""

    def __init__(self, paths: Mapping[int, str], normalize: Callable[[str], str] = str) -> None:
        self._normalize = normalize
        self._root = _SuffixNode()
        split_paths = {path_id: split_path(normalize(path)) for path_id, path in paths.items()}
        top_directories = {parts[0] for parts in split_paths.values() if len(parts) > 1}
        for path_id, parts in split_paths.items():
            node = self._root
            for depth in reversed(range(len(parts))):
                node = node.children.setdefault(parts[depth], _SuffixNode())
                if depth == 0:
                    node.exact_ids.append(path_id)
                elif depth == 1 and len(top_directories) == 1:
                    node.below_top_ids.append(path_id)
                else:
                    node.longer_ids.append(path_id)

    def find_closest(self, file: str) -> list[int]:
        """Find the paths equal to `file`; else equal below the top directory; else by suffix."""
        node = self._find_node(file)
        return node.exact_ids or node.below_top_ids or node.longer_ids

    def find_by_suffix(self, file: str) -> list[int]:
        """Find every path that ends with `file`."""
        node = self._find_node(file)
        return node.exact_ids + node.below_top_ids + node.longer_ids

    def find_suffixes_of(self, file: str) -> list[int]:
        """Find the longest paths that `file` ends with, such as a.jpg for C:/photos/a.jpg."""
        nodes = self._descend_trie(split_path(self._normalize(file)))
        return next((node.exact_ids for node in reversed(nodes) if node.exact_ids), [])

    def _find_node(self, file: str) -> _SuffixNode:
        parts = split_path(self._normalize(file))
        nodes = self._descend_trie(parts)
        return nodes[-1] if parts and len(nodes) == len(parts) else _SuffixNode()

    def _descend_trie(self, parts: Sequence[str]) -> list[_SuffixNode]:
        nodes = [self._root]
        for part in reversed(parts):
            if part not in nodes[-1].children:
                break
            nodes.append(nodes[-1].children[part])
        return nodes[1:]


def match_files(rows: Sequence[ManifestRow], paths: Sequence[str]) -> list[int | None]:
    """Return, for each path, the index of the row that names it, or None.

    System files never match. Raises `InvalidRequestError` if a row matches several files, or if
    several rows match one file.
    """
    included = {index: path for index, path in enumerate(paths) if not get_exclusion_reason(path)}
    exact_index = PathIndex(included)
    get_caseless_index = cache(lambda: PathIndex(included, str.casefold))
    row_indexes: list[int | None] = [None] * len(paths)

    def assign_row(row_index: int, path_indexes: list[int]) -> None:
        row, path = rows[row_index], format_value(paths[path_indexes[0]])
        if len(path_indexes) > 1:
            raise create_line_error(
                row.line,
                f"{format_value(row.file)} could be {path} or "
                f"{format_value(paths[path_indexes[1]])}. Include its directory, or rename one of "
                "the files.",
            )
        if (other_index := row_indexes[path_indexes[0]]) is not None:
            raise create_line_error(
                row.line,
                f"line {rows[other_index].line} also names {path}. Keep one row for each file.",
            )
        row_indexes[path_indexes[0]] = row_index

    unmatched_files = {}
    for row_index, row in enumerate(rows):
        if not row.file:
            continue
        matches = exact_index.find_closest(row.file) or get_caseless_index().find_closest(row.file)
        if matches:
            assign_row(row_index, matches)
        else:
            unmatched_files[row_index] = row.file
    # A row with more directories than the path is weak evidence, so any other row takes precedence.
    is_assigned = [row_index is not None for row_index in row_indexes]
    for row_index, file in unmatched_files.items():
        matches = exact_index.find_suffixes_of(file) or get_caseless_index().find_suffixes_of(file)
        if matches and not is_assigned[matches[0]]:
            assign_row(row_index, matches)
    return row_indexes
