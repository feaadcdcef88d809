"""Operator settings. Each field is read from the environment variable `PICTRACE_<FIELD>`."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from descriptors import MAX_PIXELS


def count_usable_cpus(root: Path = Path("/")) -> int:
    """Return the CPU count of the affinity mask, capped by the quotas of this process's cgroups.

    `root` contains `proc` and `sys`.
    """
    cpu_count = os.process_cpu_count() or 1
    memberships = []
    with suppress(OSError):
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:  # cgroup v2
            mount_point, file_names = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount_point = root / "sys/fs/cgroup/cpu"
            file_names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # An ancestor's quota applies too, and a container may see its own group as the root.
        group_path = Path(group.lstrip("/"))
        for directory in (group_path, *group_path.parents):
            with suppress(OSError, ValueError):  # Without a quota, the value is "max" or -1.
                texts = ((mount_point / directory / name).read_text() for name in file_names)
                quota, period = map(int, " ".join(texts).split())
                if quota > 0:
                    cpu_count = min(cpu_count, math.ceil(quota / period))
    return cpu_count


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PICTRACE_", env_ignore_empty=True, frozen=True)

    data: Path = Path("~/.local/share/pictrace")
    database_url: SecretStr | None = None
    files_url: str | None = Field(None, pattern="^s3://")

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    max_requests: PositiveInt = 64
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    processes: PositiveInt = Field(default_factory=lambda: count_usable_cpus())
    worker: bool = True
    decode_seconds: PositiveFloat = 120
    rescan_seconds: PositiveFloat = 300
    keep_jobs_days: PositiveFloat = 14

    max_picture_bytes: PositiveInt = 1_000_000_000
    max_pixels: PositiveInt = MAX_PIXELS
    max_batch_files: PositiveInt = 100_000
    max_batch_bytes: PositiveInt = 20_000_000_000

    semantic_models: Annotated[tuple[str, ...], NoDecode] = ("facebook/dinov2-small",)

    @field_validator("data")
    @classmethod
    def _resolve_path(cls, path: Path) -> Path:
        return path.expanduser().resolve()

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, value: object) -> object:
        # Kubernetes and Docker links set PICTRACE_PORT=tcp://HOST:PORT for a service `pictrace`.
        if isinstance(value, str) and value.startswith(("tcp://", "udp://", "sctp://")):
            raise PydanticUseDefault
        return value

    @field_validator("semantic_models", mode="before")
    @classmethod
    def _split_model_names(cls, value: object) -> object:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value
