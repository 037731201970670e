"""Repeat the papers' experiments, on BrainWeb where it is present and otherwise on the phantom."""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

from benchmarks import papers


def main() -> None:
    modules = [module.name for module in pkgutil.iter_modules(papers.__path__)]
    known = [name.replace("_", "-") for name in modules if not name.startswith("_")]
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no experiment {min(unknown)!r}; choose from {', '.join(known)}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or known:
        module = import_module(f"{papers.__name__}.{name.replace('-', '_')}")
        text = f"## {name}\n\n{module.run(arguments.output).strip()}\n"
        (arguments.output / f"{name}.md").write_text(text, encoding="utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    main()
