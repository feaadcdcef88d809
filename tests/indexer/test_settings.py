import os

import pytest
from pydantic import ValidationError

from indexer.settings import Settings, count_usable_cpus


def test_kubernetes_service_link_is_not_a_port(monkeypatch):
    monkeypatch.setenv("PICTRACE_PORT", "tcp://10.0.0.11:80")
    assert Settings().port == 8000

    monkeypatch.setenv("PICTRACE_PORT", "eighty")
    with pytest.raises(ValidationError):
        Settings()


@pytest.mark.parametrize(
    ("membership", "files", "expected_count"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000\n", "a/b/cpu.max": "max 100000\n"}, 3),
        ("2:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "5", "cpu/cpu.cfs_period_us": "10"}, 1),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "10"}, 64),
        ("", {}, 64),
    ],
)
def test_cpu_count_respects_cgroup_quota(monkeypatch, tmp_path, membership, files, expected_count):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert count_usable_cpus(tmp_path) == expected_count
