"""The files of a result folder."""

import glob
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from voxmix import __version__
from voxmix.compute.threads import parallel_map
from voxmix.core.result import Result
from voxmix.io.nifti import write_nifti
from voxmix.io.staging import staged_folder

FORMAT_VERSION = 1
_IMAGES = ("labels", "mask", "csf", "gm", "wm", "corrected", "bias")
_FILES = ("result.json", "volumes.tsv", "report.html", *(f"{name}.nii.gz" for name in _IMAGES))


def result_files(folder: Path) -> list[str]:
    """Globs for what a result in `folder` consists of, for `staging`."""
    try:
        listed = json.loads((folder / "result.json").read_bytes())["files"]
        return [*_FILES, *(glob.escape(Path(name).name) for name in listed if Path(name).name)]
    except (OSError, ValueError, KeyError, TypeError):
        return list(_FILES)


def write_result(
    result: Result, folder: Path, overwrite: bool, pages: Mapping[str, Callable[[], str]]
) -> None:
    """Write the images, tables and `pages`, which are made while the images are compressed."""
    with staged_folder(folder, result_files(folder), overwrite) as stage:

        def write_image(name: str, make: Callable[[], np.ndarray], fill: float = 0) -> None:
            write_nifti(stage / f"{name}.nii.gz", make(), result.frame, fill)

        def write_text(name: str, make: Callable[[], str]) -> None:
            (stage / name).write_text(make(), encoding="utf-8", newline="\n")

        jobs = [partial(write_text, name, make) for name, make in pages.items()]
        for channel in range(len(result.values)):
            end = f"-{channel + 1}" if channel else ""
            jobs += [
                partial(write_image, f"corrected{end}", partial(result.box_corrected, channel)),
                partial(write_image, f"bias{end}", partial(result.box_bias, channel), 1),
            ]
        images = dict(zip(map(str.lower, result.names), result.fit.maps, strict=True))
        images |= result.fit.images | result.fit.label_images
        images |= {"labels": result.box_labels, "mask": result.region}
        jobs += [partial(write_image, name, image.view) for name, image in images.items()]
        jobs.append(partial(write_text, "volumes.tsv", partial(volumes_table, result)))
        parallel_map(lambda job: job(), jobs)
        record = describe(result) | {"files": sorted(path.name for path in stage.iterdir())}
        write_text("result.json", lambda: json.dumps(record, indent=2) + "\n")


def volumes_table(result: Result) -> str:
    total = result.volumes["total"]
    rows = [f"{name}\t{ml:.7g}\t{ml / total:.6f}\n" for name, ml in result.volumes.items()]
    return "".join(["tissue\tvolume_ml\tfraction\n", *rows])


def describe(result: Result) -> dict[str, Any]:
    """The content of `result.json`, in plain JSON types."""
    fit, recipe = result.fit, result.recipe
    record = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "status": result.status,
        "checks": [asdict(check) for check in result.checks],
        "method": recipe.method,
        "parameters": recipe.parameters,
        "as_published": recipe.as_published,
        "seed": recipe.seed,
        "device": recipe.device,
        "citations": recipe.citations,
        "inputs": [asdict(item) for item in result.inputs],
        "other_inputs": recipe.sources,
        "mask": recipe.mask_source,
        "classes": result.names,
        "maps": fit.kind,
        "volumes_ml": result.volumes,
        "volume_intervals_ml": result.volume_intervals,
        "model": {"means": fit.means, **fit.per_class, **fit.model},
        "convergence": {"converged": fit.converged, "iterations": fit.iterations},
        "timings": result.timings,
    }
    text = json.dumps(record, default=lambda value: value.tolist())
    plain: dict[str, Any] = json.loads(text, parse_constant=lambda _: None)  # NaN is not JSON
    return plain
