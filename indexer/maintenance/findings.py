"""The result types of a check, a backup and a move."""

from collections.abc import Callable
from dataclasses import dataclass

type ProgressCallback = Callable[[float], None]
"""Receives the completed fraction of the work, from 0 to 1."""


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    detail: str
    """The fault, and the remedy if it cannot be repaired automatically."""
    collection: str | None = None
    key: str | None = None
    repaired: bool = False


@dataclass(frozen=True, slots=True)
class Report:
    images: int
    findings: list[Finding]

    @property
    def is_healthy(self) -> bool:
        return all(finding.repaired for finding in self.findings)
