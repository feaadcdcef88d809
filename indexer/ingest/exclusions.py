"""Decides which paths are skipped: system files, and those that match a user's pattern."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import translate
from functools import lru_cache

# Each pattern is matched against every component of a path. `|` separates patterns.
_SYSTEM_PATTERNS = frozendict(
    {
        "macOS system data": (
            "__MACOSX|.DS_Store|._*|.AppleDouble|.AppleDB|.AppleDesktop|Icon[\r\ufffd]|"
            ".Spotlight-V100|.fseventsd|.TemporaryItems|.DocumentRevisions-V100|.localized|"
            ".VolumeIcon.icns|.apdisk"
        ),
        "Windows system data": "desktop.ini|System Volume Information|*:Zone.Identifier|~$*",
        "system data": ".directory|lost+found|.git|.svn|.stfolder|.nomedia",
        "a thumbnail cache": (
            "Thumbs.db|ehthumbs*.db|@eaDir|*@SynoEAStream|*@SynoResource|.@__thumb|@__thumb|"
            ".wdmc|.thumbnails|.picasa.ini|*.lrdata|.BridgeCache*"
        ),
        "a recycle bin": (
            "$RECYCLE.BIN|RECYCLER|#recycle|@Recycle|.recycle|.Trash|.Trashes|.Trash-*|"
            ".trashed-*|Network Trash Folder"
        ),
        "a snapshot of other files": (
            "#snapshot|@Recently-Snapshot|.snapshot|.snapshots|.zfs|.stversions"
        ),
    }
)
_SYSTEM_CATEGORIES = list(_SYSTEM_PATTERNS)
# Has one capture group for each category.
_SYSTEM_REGEX = re.compile(
    "|".join(
        f"({'|'.join(map(translate, patterns.split('|')))})"
        for patterns in _SYSTEM_PATTERNS.values()
    ),
    re.IGNORECASE,
)


def split_path(path: str) -> list[str]:
    """Split a POSIX or Windows path into NFC components, omitting `.` and `..`."""
    components = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return [component for component in components if component not in ("", ".", "..")]


def get_exclusion_reason(relative_path: str, patterns: Sequence[str] = ()) -> str | None:
    """Return why a file or directory is skipped, or None if it is included.

    A glob with one component matches a name at any depth, and a longer one matches a path from
    the root. Matching ignores case.
    """
    components = split_path(relative_path)
    for component in components:
        if match := _SYSTEM_REGEX.match(component):
            return f"{component.strip()} is {_SYSTEM_CATEGORIES[(match.lastindex or 1) - 1]}."
    pattern = find_matching_pattern(relative_path, patterns)
    return None if pattern is None else f"Excluded by the pattern {pattern}"


def find_matching_pattern(relative_path: str, patterns: Sequence[str]) -> str | None:
    path = "/".join(split_path(relative_path))
    return next((pattern for pattern in patterns if _compile_glob(pattern).match(path)), None)


@lru_cache(maxsize=256)
def _compile_glob(pattern: str) -> re.Pattern[str]:
    # pathspec implements gitignore, in which `*` stops at a slash and a leading `#` or `!` is
    # syntax. Stored patterns rely on the documented fnmatch rules, where neither holds.
    components = split_path(pattern)
    is_unanchored = len(components) == 1 and not pattern.startswith(("/", "./"))
    if components[:1] == ["**"]:
        components = components[1:] or ["*"]
        is_unanchored = True
    glob = "/".join(components)
    # `**/` also matches zero directories.
    globs = {glob, glob.replace("/**/", "/")}
    regex = "|".join(translate(variant + suffix) for variant in globs for suffix in ("", "/*"))
    prefix = "(?s:.*/)?" if is_unanchored else ""
    return re.compile(f"{prefix}(?:{regex})", re.IGNORECASE)
