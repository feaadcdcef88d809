"""The metadata, column types and constructors that all tables share."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# SQLite autoincrements only an INTEGER primary key, which has 64 bits there.
Id = BigInteger().with_variant(Integer, "sqlite")
# Compared bytewise on both databases, so that prefix and range filters select the same rows.
Name = Text().with_variant(Text(collation="C"), "postgresql")
Json = JSON(none_as_null=True)


def define_id_table(name: str, *schema_items: Any) -> Table:
    """Define a table with an `id` primary key whose values are never reused."""
    id_column: Column[int] = Column("id", Id, primary_key=True)
    return Table(name, metadata, id_column, *schema_items, sqlite_autoincrement=True)


def define_required(name: str, column_type: Any, **options: Any) -> Column[Any]:
    return Column(name, column_type, nullable=False, **options)


def define_parent_id(name: str, table_name: str, **options: Any) -> Column[int]:
    foreign_key = ForeignKey(f"{table_name}.id", ondelete="CASCADE")
    return Column(name, Id, foreign_key, nullable=False, **options)


def define_optional_id(name: str, table_name: str, **options: Any) -> Column[int]:
    return Column(name, Id, ForeignKey(f"{table_name}.id", ondelete="SET NULL"), **options)
