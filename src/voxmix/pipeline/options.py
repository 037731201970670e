"""The choices of one run, checked before any file is read."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from voxmix import methods
from voxmix.core.errors import InputError
from voxmix.core.method import Method

MOST_CLASSES = 32
Classes = int | Literal["auto"] | None


@dataclass(frozen=True)
class Choice:
    """A method with its parameters."""

    name: str
    method: Method
    parameters: Any
    as_published: bool
    device: str = "cpu"


def choose_method(
    name: str | None,
    settings: Mapping[str, Any] | None = None,
    as_published: bool = False,
    classes: Classes = None,
    *,
    images: int = 1,
    init: bool = False,
    priors: bool = False,
    device: str = "cpu",
) -> Choice:
    """The method for a request, or an error if it cannot do all that is asked."""
    if classes not in (None, "auto"):
        require_whole_number("--classes", classes, 2, MOST_CLASSES)
    defaults: dict[Classes, str] = {None: methods.DEFAULT, "auto": methods.CHOOSES_CLASSES}
    name = name or defaults.get(classes, methods.GENERIC_DEFAULT)
    method = methods.load(name)
    if classes is not None and method.needs_anatomy:
        raise InputError(f"{name} segments brains only: drop --classes or choose another method.")
    for asked, ability, request in (
        (classes == "auto", "chooses_classes", "--classes auto"),
        (images > 1, "multichannel", "several images"),
        (init, "uses_init", "--init"),
        (priors, "uses_priors", "--priors"),
        (device == "cuda", "uses_gpu", "--device cuda"),
    ):
        if asked and not getattr(method, ability):
            able = [other for other in methods.names() if getattr(methods.load(other), ability)]
            raise InputError(f"{name} cannot use {request}. These methods can: {', '.join(able)}.")
    parameters = method.configure(settings or {}, as_published)
    return Choice(name, method, parameters, as_published, device)


def require_whole_number(name: str, value: Any, low: int, high: int) -> None:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}; got {value!r}.")
