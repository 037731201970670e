"""The page that shows methods side by side."""

from typing import Any

from voxmix.core.comparison import Comparison
from voxmix.report import colours, wording
from voxmix.report.packing import exact, lossy, scene
from voxmix.report.pages import render
from voxmix.report.stage import Stage

_MOST_LAYER_BYTES = 9e6


def comparison_page(comparison: Comparison) -> str:
    def layers(stage: Stage) -> dict[str, Any]:
        packed = {name: exact(stage.show(array)) for name, array in labels.items()}
        return packed | {"image": lossy(stage.grey(), quality=75)}

    labels = {} if comparison.truth is None else {"truth": comparison.truth}
    labels |= {item.method: item.labels for item in comparison.entries if item.labels is not None}
    stage, drawn = scene(comparison.base, layers, _MOST_LAYER_BYTES, 0.4 + 0.15 * len(labels))
    return render(
        "comparison.html",
        comparison=comparison,
        title=wording.title(comparison.base),
        rows=wording.comparison_rows(comparison),
        legend=colours.legend(comparison.base),
        panels=list(labels),
        stage=stage,
        scene=drawn,
    )
