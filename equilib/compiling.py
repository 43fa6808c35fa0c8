"""Numba's `njit`, with a disk cache that survives a read-only install and damaged files."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast, overload

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba raises on a truncated file and never rebuilds it, so treat any failure to load as a miss."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Loading needs only the runtime. Numba would import all its compiler, which takes a third of a second.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full or read-only disk only costs the next run a compilation
            super().save_overload(sig, data)


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(**options: Any) -> Callable[[Function], Function]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Compile on first use. The function releases the GIL, and divides by zero as NumPy does."""

    def compiled(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # raised when there is nowhere to write
            dispatcher._cache = _ForgivingCache(function)
        return cast(Function, dispatcher)

    return compiled(function) if function else compiled
