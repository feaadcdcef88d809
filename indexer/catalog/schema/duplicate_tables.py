"""The tables of duplicate groups."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from indexer.catalog.schema.base import (
    Id,
    Json,
    Name,
    define_id_table,
    define_parent_id,
    define_required,
    metadata,
)

# A duplicate search of one collection against itself or another.
comparisons = define_id_table(
    "comparisons",
    define_parent_id("collection_id", "collections"),
    define_parent_id("against_id", "collections", index=True),
    # Allocates both `group_id` and `copy_set_id` in `group_members`.
    define_required("next_group_id", BigInteger, default=1),
    Index(None, "collection_id", "against_id", unique=True),
)

# The images that a comparison has already used as queries.
compared_images = Table(
    "compared_images",
    metadata,
    define_parent_id("image_id", "images", primary_key=True),
    define_parent_id("comparison_id", "comparisons", primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# The matches that a comparison found.
duplicate_pairs = define_id_table(
    "duplicate_pairs",
    define_parent_id("comparison_id", "comparisons"),
    define_parent_id("query_id", "images"),
    define_parent_id("candidate_id", "images", index=True),
    define_required("relation", Text),
    define_required("probability", Double),
    define_required("coverage", Double),
    define_required("evidence", Double),
    define_required("affine", LargeBinary),
    # True until the pair is merged into a group.
    define_required("is_pending", Boolean),
    Index(None, "query_id", "comparison_id", "candidate_id", unique=True),
    Index(None, "comparison_id", "is_pending", "coverage"),
)

# The groups formed from `duplicate_pairs`. A group survives the deletion of any member.
group_members = Table(
    "group_members",
    metadata,
    define_parent_id("image_id", "images", primary_key=True),
    define_parent_id("comparison_id", "comparisons", primary_key=True),
    define_required("group_id", BigInteger),
    # Equal for the members that are uncropped copies of one another.
    define_required("copy_set_id", BigInteger),
    # From the image's coordinates to the group's.
    define_required("transform", LargeBinary),
    define_required("probability", Double),
    Index(None, "comparison_id", "group_id"),
    sqlite_with_rowid=False,
)

# The content verification of `group_members`. It is current while `group_id` is the member's, and
# the images of `keeper_id` and `best_id` are verified members of that group too.
verified_members = Table(
    "verified_members",
    metadata,
    Column("image_id", Id, primary_key=True),
    Column("comparison_id", Id, primary_key=True),
    define_required("group_id", BigInteger),
    # 0 for the best image of the group.
    define_required("quality_rank", Integer),
    # The measurements behind the rank. Null if the file was not read.
    Column("quality", Json),
    # The best image with the same content, which may be the member itself.
    define_required("keeper_id", BigInteger),
    define_required("keeper_relation", Text),
    # The best image among the member's variants. An animation has no variants.
    define_required("best_id", BigInteger),
    define_required("best_relation", Text),
    # True if a file could not be read, so the next job verifies the member again.
    define_required("is_unreadable", Boolean),
    ForeignKeyConstraint(
        ["image_id", "comparison_id"],
        ["group_members.image_id", "group_members.comparison_id"],
        ondelete="CASCADE",
    ),
    Index(None, "comparison_id", "group_id"),
)

# The user declared that images with the same `dismissal_id` are not duplicates of each other.
dismissals = Table(
    "dismissals",
    metadata,
    define_parent_id("image_id", "images", primary_key=True),
    Column("dismissal_id", Name, primary_key=True, index=True),
    sqlite_with_rowid=False,
)
