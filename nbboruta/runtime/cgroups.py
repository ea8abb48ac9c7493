"""Read the memory available under Linux control groups, as in a container or JupyterHub."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class _CgroupLayout(NamedTuple):
    controller: str  # in /proc/self/cgroup, and the subdirectory of /sys/fs/cgroup
    limit_file: str
    usage_file: str
    page_cache_keys: tuple[str, ...]  # in memory.stat


_CGROUP_V1 = _CgroupLayout(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_CGROUP_V2 = _CgroupLayout("", "memory.max", "memory.current", ("active_file", "inactive_file"))
_UNLIMITED_BYTES = 2**60  # version 1 reports no limit as a value near 2**63


def iter_cgroup_free_bytes(root: Path = Path("/")) -> Iterator[int]:
    """Yield the free bytes under the limit of the process's cgroup and of each ancestor."""
    for line in _read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        cgroup = Path(path.lstrip("/"))
        for layout in (_CGROUP_V1, _CGROUP_V2):
            if layout.controller not in controllers.split(","):
                continue
            mount_point = root / "sys/fs/cgroup" / layout.controller
            for ancestor in (cgroup, *cgroup.parents):
                free_bytes = _read_free_bytes(mount_point / ancestor, layout)
                if free_bytes is not None:
                    yield free_bytes


def _read_free_bytes(directory: Path, layout: _CgroupLayout) -> int | None:
    """Return None if the cgroup has no limit."""
    limit = _read_text(directory / layout.limit_file)
    if not limit.isdigit() or int(limit) >= _UNLIMITED_BYTES:
        return None
    usage = int(_read_text(directory / layout.usage_file) or 0)
    tokens = _read_text(directory / "memory.stat").split()
    statistics = dict(zip(tokens[::2], tokens[1::2], strict=False))
    # The kernel reclaims the page cache before it kills a process.
    page_cache = sum(int(statistics.get(key, 0)) for key in layout.page_cache_keys)
    return int(limit) - usage + page_cache


def _read_text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:  # a container mounts only its own part of the hierarchy
        return ""
