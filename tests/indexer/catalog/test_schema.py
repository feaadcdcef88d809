from dataclasses import fields

import pytest

from indexer.catalog import schema
from indexer.catalog.directories import Directory
from indexer.catalog.directory_files import DirectoryFile
from indexer.catalog.images import ImageRow
from indexer.catalog.job_items import ItemRow
from indexer.catalog.jobs import JobRow


@pytest.mark.parametrize(
    ("row_type", "table", "computed_fields"),
    [
        (Directory, schema.directories, []),
        (DirectoryFile, schema.directory_files, []),
        (ImageRow, schema.images, []),
        (ItemRow, schema.job_items, []),
        (JobRow, schema.jobs, ["remaining_count"]),
    ],
)
def test_row_fields_match_column_order(row_type, table, computed_fields):
    """Rows are constructed positionally, so a different order would swap values silently."""
    assert [field.name for field in fields(row_type)] == table.columns.keys() + computed_fields
