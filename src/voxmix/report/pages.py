"""Fill the HTML templates. Every value is escaped, so users' text stays text."""

from functools import cache
from typing import Any

import jinja2

from voxmix import __version__


def render(template: str, **values: Any) -> str:
    """One offline page, from a file in `templates` that extends `base.html`."""
    return _environment().get_template(template).render(version=__version__, **values)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("voxmix.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )


def _printable(value: Any) -> Any:
    """A file name may hold bytes that are not UTF-8, which could not be written to the page."""
    return value.encode(errors="replace").decode() if type(value) is str else value
