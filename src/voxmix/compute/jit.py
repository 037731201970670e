"""Compile Python functions with numba, cache them safely and say so when compiling."""

import hashlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from importlib import import_module
from numbers import Number
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# No `nnan` or `ninf`: comparisons with infinity must keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


def inline(function: Function) -> Function:
    """A step that is compiled into the kernels that call it. Python must call its `py_func`."""
    return cast(
        Function, numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    )


def kernel(function: Function) -> Function:
    """A compiled loop, cached on disk. Each new dtype or layout of an argument compiles again."""
    # Numba notices edits to the defining file only, and names its cache files after the function.
    parts = _ingredients(function.__globals__, {__file__: _source(__file__)})
    digest = hashlib.sha256(b"".join(sorted(parts.values())))
    function.__qualname__ += "_" + digest.hexdigest()[:8]
    compiled = numba.njit(function, **_OPTIONS)
    if not numba.config.DISABLE_JIT:
        try:
            compiled.enable_caching()
        except RuntimeError:  # neither the install nor the home folder is writable
            _cache_in_temporary_folder(compiled)
    return cast(Function, compiled)


def _ingredients(names: dict[str, Any], found: dict[str, bytes]) -> dict[str, bytes]:
    """A module's numbers, and the source of the steps that it imports, at any depth."""
    for name, value in list(names.items()):
        helper = getattr(value, "py_func", None) if callable(value) else None
        if isinstance(value, Number):
            found[f"{names['__name__']}.{name}"] = f"{name}={value!r}".encode()
        elif helper and helper.__globals__ is not names and helper.__module__ not in found:
            found[helper.__module__] = _source(helper.__code__.co_filename)
            _ingredients(helper.__globals__, found)
    return found


@cache
def _source(file: str) -> bytes:
    return Path(file).read_bytes()


def _cache_in_temporary_folder(compiled: Any) -> None:
    configured = numba.config.CACHE_DIR
    try:
        folder = Path(tempfile.gettempdir(), f"voxmix-cache-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        # The cache holds code: never load it from a folder that someone else could have written.
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            numba.config.CACHE_DIR = str(folder)
            compiled.enable_caching()
    except (AttributeError, OSError, RuntimeError):
        pass  # nowhere to write: compile on every run
    finally:
        numba.config.CACHE_DIR = configured


def _skip_blas_probe() -> None:
    """Spare numba a tenth of a second of importing SciPy, which only speeds up `np.correlate`."""
    probed = "scipy.linalg.cython_blas"
    if probed not in sys.modules:
        sys.modules[probed] = None  # type: ignore[assignment]  # importing it now fails at once
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules[probed]


class _CompileNotice(event.Listener):
    given = False

    def on_start(self, event: Any) -> None:
        if not self.given and event.data["dispatcher"].__module__.startswith("voxmix."):
            self.given = True
            logging.getLogger("voxmix").info(
                "Compiling for this machine. This takes a few seconds, once."
            )

    def on_end(self, event: Any) -> None:
        pass


_skip_blas_probe()
event.register("numba:compile", _CompileNotice())
