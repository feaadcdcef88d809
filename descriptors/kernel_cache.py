"""Locators for numba's on-disk cache that detect a change in another module.

numba compiles global constants and called kernels into a kernel's machine code, but validates its
cache only against the kernel's own source file. These locators also hash the constants and kernels
that the module has defined or imported above the kernel.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import caching
from numba.core.dispatcher import Dispatcher

_PACKAGES = ("descriptors", "indexer")
_SCALAR_TYPES = (int, float, complex, str, bytes, np.generic, Enum)

_stamp_by_function: dict[Callable[..., Any], bytes] = {}


def _is_own_module(name: str) -> bool:
    return name.partition(".")[0] in _PACKAGES


def _serialize_value(value: object) -> Iterator[bytes]:
    """Yield the bytes that identify `value`, or nothing if numba cannot compile it in."""
    if isinstance(value, _SCALAR_TYPES):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple):
        for member in value:
            yield from _serialize_value(member)
    elif isinstance(value, Dispatcher):
        yield _get_stamp(value.py_func)


def _serialize_namespace(namespace: Mapping[str, Any], *, is_imported: bool) -> Iterator[bytes]:
    for name, value in list(namespace.items()):
        if name.startswith("__"):
            continue
        if not isinstance(value, ModuleType):
            yield from (name.encode() + part for part in _serialize_value(value))
        elif _is_own_module(value.__name__) and not is_imported:
            yield from _serialize_namespace(vars(value), is_imported=True)


def _get_stamp(function: Callable[..., Any]) -> bytes:
    """Hash the function's source file and globals, as they are at the first call."""
    if function not in _stamp_by_function:
        digest = hashlib.sha256(Path(function.__code__.co_filename).read_bytes())
        # Stored first, because the globals of a kernel without `cache=True` include the kernel.
        _stamp_by_function[function] = digest.digest()
        for part in _serialize_namespace(function.__globals__, is_imported=False):
            digest.update(part)
        _stamp_by_function[function] = digest.digest()
    return _stamp_by_function[function]


class _DependencyStampMixin:
    def __init__(self, py_func: Any, py_file: str) -> None:
        super().__init__(py_func, py_file)  # type: ignore[call-arg]
        self._function = py_func

    def get_source_stamp(self) -> Any:
        if not _is_own_module(self._function.__module__):
            return super().get_source_stamp()  # type: ignore[misc]
        return _get_stamp(self._function)


class UserProvidedLocator(_DependencyStampMixin, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Caches in NUMBA_CACHE_DIR, if it is set."""


class InTreeLocator(_DependencyStampMixin, caching.InTreeCacheLocator):  # type: ignore[misc]
    """Caches in the module's `__pycache__`, if it is writable."""


class UserWideLocator(_DependencyStampMixin, caching.UserWideCacheLocator):  # type: ignore[misc]
    """Caches in the user's cache directory."""
