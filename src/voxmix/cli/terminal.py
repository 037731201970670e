"""What the commands show: messages and progress on stderr, results on stdout."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from voxmix.core.result import Result


@contextmanager
def show_messages(quiet: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("voxmix"), logging.StreamHandler()
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def print_result(result: "Result", quiet: bool) -> None:
    """The volumes and the verdict. Checks that did not pass are shown even when quiet."""
    for check in result.checks:
        if check.status != "pass":
            logging.getLogger("voxmix").warning("%s: %s", check.status, check.message)
    if not quiet:
        for name, millilitres in result.volumes.items():
            print(f"{name:<8}{millilitres:9.1f} mL")
        print(f"status: {result.status}")
