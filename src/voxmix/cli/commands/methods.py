"""List the methods, or show one's parameters and citations."""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import Any


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the method to describe")


def run(arguments: argparse.Namespace) -> int:
    print("\n".join(_description(arguments.name) if arguments.name else _listing()))
    return 0


def _listing() -> Iterator[str]:
    from voxmix import methods

    for name in methods.names():
        yield f"{name:<16}{methods.load(name).summary}"
    yield f"\nThe default is {methods.DEFAULT}; with --classes K it is {methods.GENERIC_DEFAULT}."
    yield "For a method's parameters and citations: voxmix methods NAME"


def _description(name: str) -> Iterator[str]:
    from voxmix import methods
    from voxmix.core.method import allowed_values

    method = methods.load(name)
    abilities = {
        "several images": method.multichannel,
        "--classes K": not method.needs_anatomy,
        "--classes auto": method.chooses_classes,
        "--init": method.uses_init,
        "--priors": method.uses_priors,
        "--as-published": method.published is not None,
    }
    yield f"{name}: {method.summary}\n"
    yield f"Accepts: {', '.join(ability for ability, has in abilities.items() if has)}"
    yield f"Bias field: {'its own' if method.models_bias else 'removed first, in brain mode only'}"
    yield "\nParameters, for --set NAME=VALUE:"
    for item in dataclasses.fields(method.parameters):
        yield f"  {_setting(item.name, item.default):<30}{item.metadata['meaning']}"
        yield f"  {'':<30}({allowed_values(item)})"
    if method.published:
        yield f"\n--as-published sets: {' '.join(_setting(*s) for s in method.published.items())}"
    if method.citations:
        yield "\nCite:"
    yield from (f"  {citation}" for citation in method.citations)


def _setting(name: str, value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value).lower()
    return f"{name}={'auto' if value is None else text}"
