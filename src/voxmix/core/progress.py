"""Progress of long loops. Silent unless a front end installs a display."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Display = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """Iterate over `items` and show how far it has come. Leaving the loop early is fine."""
    show = display.get()
    return items if show is None else show(items, label, total)
