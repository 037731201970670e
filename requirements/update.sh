#!/usr/bin/env bash
# Rewrite the lock files from pyproject.toml, for every platform and Python version. Needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."
lock() { uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate "$@"; }
lock --group dev --output-file requirements/dev.lock "$@"
lock --constraint requirements/dev.lock --output-file requirements/runtime.lock "$@"
lock --group benchmarks --output-file requirements/benchmarks.lock "$@"
