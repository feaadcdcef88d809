import pytest

from indexer.ingest.exclusions import get_exclusion_reason


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("__MACOSX/trip/._a.jpg", "__MACOSX is macOS"),
        ("trip/._a.jpg", "._a.jpg is macOS"),
        ("trip/Icon\r", "Icon is macOS"),
        ("trip\\THUMBS.DB", "thumbnail"),
        ("trip/@eaDir/a.jpg/SYNOPHOTO_THUMB_XL.jpg", "@eaDir is a thumbnail"),
        ("trip/@eaDir", "thumbnail"),
        ("#recycle/a.jpg", "recycle bin"),
        (".Trash-1000/files/a.jpg", "recycle bin"),
        ("#snapshot/monday/a.jpg", "snapshot"),
    ],
)
def test_system_files_are_excluded_with_a_reason(path, reason):
    assert reason in get_exclusion_reason(path)


@pytest.mark.parametrize(
    "path", ["a.jpg", "Icons/a.png", "thumbs/a.jpg", "recycle/a.jpg", ".hidden.jpg", "a._b.jpg"]
)
def test_images_with_similar_names_are_included(path):
    assert get_exclusion_reason(path) is None


@pytest.mark.parametrize(
    ("pattern", "excluded", "kept"),
    [
        ("*.xmp", "2020/A.XMP", "2020/a.xmp.jpg"),
        ("drafts", "2020/drafts/a.jpg", "2020/old drafts/a.jpg"),
        ("drafts/", "drafts/a.jpg", "drafts.jpg"),
        ("/drafts", "drafts/a.jpg", "2020/drafts/a.jpg"),
        ("2020\\raw", "2020/raw/a.jpg", "old/2020/raw/a.jpg"),
        ("**/raw/*.tif", "raw/a.tif", "raw/a.jpg"),
        ("2020/**/a.jpg", "2020/a.jpg", "2021/x/a.jpg"),
        ("caf\u00e9", "cafe\u0301/a.jpg", "cafe/a.jpg"),
    ],
)
def test_pattern_excludes_only_matching_paths(pattern, excluded, kept):
    assert pattern in get_exclusion_reason(excluded, ["other", pattern])
    assert get_exclusion_reason(kept, ["other", pattern]) is None
