"""The registry. Each module here or in `baselines/` is a method, and defines `METHOD`.

Its name is the module's, with hyphens. Modules load on first use.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from voxmix.core.errors import InputError

if TYPE_CHECKING:
    from voxmix.core.method import Method

DEFAULT = "partial-volume"
GENERIC_DEFAULT = "flgmm"
CHOOSES_CLASSES = "skew-normal"


def _modules() -> dict[str, str]:
    folders = {__name__: __path__[0], f"{__name__}.baselines": f"{__path__[0]}/baselines"}
    return {
        module.name.replace("_", "-"): f"{package}.{module.name}"
        for package, folder in folders.items()
        for module in pkgutil.iter_modules([folder])
        if not module.ispkg
    }


def names() -> list[str]:
    """All methods: the default, the published ones, then the baselines."""
    return sorted(_modules(), key=lambda name: name != DEFAULT)


def load(name: str) -> "Method":
    module = _modules().get(name)
    if module is None:
        raise InputError(f"There is no method {name!r}. Choose from: {', '.join(names())}.")
    method: Method = import_module(module).METHOD
    return method
