"""The fuzzy local Gaussian mixture model, and Archana's stages that lead up to it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from voxmix.core.fit import Fit
from voxmix.core.method import Method, parameter
from voxmix.core.progress import track
from voxmix.core.volume import Volume
from voxmix.methods._image import Image
from voxmix.methods.baselines import fcm, gmm, kmeans
from voxmix.methods.baselines._clustering import Clustering, Fuzzy, Stopping
from voxmix.methods.baselines._distances import Squares
from voxmix.methods.baselines._fields import local_gain
from voxmix.methods.baselines._rules import closest, fuzzy
from voxmix.model.blocks import Blocks
from voxmix.model.local_mixture import LocalMixture, Settings

_WINDOW_MM = 12.0
_START_WINDOW_MM = 7.0
_START = Stopping(tolerance=0.05, max_iterations=30)
_CENTRE_TOLERANCE = 200  # times that of the memberships, on the working scale


@dataclass(frozen=True)
class Parameters:
    window: float | None = parameter(
        None, "s.d. of the window in mm; auto is 12, and more in a large picture", above=0
    )
    weight_window: float = parameter(0.6, "s.d. of the class weights' window in voxels", above=0)
    one_kernel: bool = parameter(False, "use the wide window for the class weights too")
    fuzzifier: float = parameter(
        1.0, "m of the power rule; 1 selects the entropy rule", at_least=1, at_most=10
    )
    temperature: float = parameter(1.0, "of the entropy rule", at_least=0.01, at_most=100)
    weight_penalty: float = parameter(0.01, "draws class weights to 1/K", at_least=0, at_most=1e6)
    covariance_penalty: float = parameter(
        1.0, "draws local covariances to the pooled one", at_least=0, at_most=1e6
    )
    covariance: Literal["local", "class", "tied"] = parameter(
        "local", "for each place and class, each class, or all"
    )
    shared_bias: bool = parameter(False, "one bias field for all channels")
    anchored: bool = parameter(True, "in brain mode, hold the CSF mean to the purest CSF")
    start: Literal["clic", "stages", "kmeans"] = parameter(
        "clic", "stages is bias correction, FCM, then GMM; --init replaces any start"
    )
    save_stages: bool = parameter(False, "also write the image of each stage of the start")
    tolerance: float = parameter(1e-4, "stop when memberships change less, on average", above=0)
    max_iterations: int = parameter(100, "give up after this many", at_least=1)


def fit(volume: Volume, parameters: Parameters) -> Fit:
    stages = _stages(volume, parameters)
    first, *_ = stages.values()
    *_, last = stages.values()
    image = Image(_corrected(volume, first))
    blocks = image.blocks(parameters.window, _WINDOW_MM)
    settings = _settings(volume, blocks, parameters)
    centres = last.means / image.units
    if image.anchor_centres is not None:
        centres[list(settings.held)] = image.anchor_centres[list(settings.held)]
    mixture = LocalMixture(image.box(), last.labels, centres, blocks, settings)

    energies, converged = [], False
    for _ in track(range(parameters.max_iterations), "Fitting local mixtures"):
        centres = mixture.centres
        energy, change = mixture.step()
        energies.append(energy)
        moved = np.abs(mixture.centres - centres).max() / _CENTRE_TOLERANCE
        if converged := bool(max(change, moved) < parameters.tolerance):
            break

    maps = mixture.memberships()
    result = Fit(
        maps,
        image.labels(maps),
        "memberships",
        mixture.centres * image.units,
        converged,
        len(energies),
        bias=first.bias,
        model={"window_mm": blocks.sigma, "energy": energies},
    )
    if parameters.save_stages:
        result = replace(result, **_stage_images(stages, image.volume))
    return Image(volume).judged(image.with_bias(result, blocks, mixture.gains))


def _settings(volume: Volume, blocks: Blocks, parameters: Parameters) -> Settings:
    sides = [s for s, n in zip(volume.spacing, volume.mask.shape, strict=True) if n > 1]
    width = blocks.sigma if parameters.one_kernel else parameters.weight_window * min(sides)
    bias: Literal["shared", "separate"] = "shared" if parameters.shared_bias else "separate"
    return Settings(
        weight_sigmas=width / np.array(volume.spacing),
        fuzzifier=parameters.fuzzifier,
        temperature=parameters.temperature,
        weight_penalty=parameters.weight_penalty,
        covariance_penalty=parameters.covariance_penalty,
        covariance=parameters.covariance,
        bias=bias if volume.estimate_bias else "none",
        held=volume.anatomy.layers[:1] if volume.anatomy and parameters.anchored else (),
    )


def _stages(volume: Volume, parameters: Parameters) -> dict[str, Fit]:
    """The fits that lead up to this one, by name. Each starts the next."""
    image = Image(volume)
    if parameters.start != "stages" and volume.init is not None:
        nearest = Clustering(image, Squares(), closest).result()
        labels = np.where(volume.mask & (volume.init > 0), volume.init, nearest.labels)
        return {"init": replace(nearest, labels=labels)}
    if parameters.start == "kmeans":
        return {"kmeans": kmeans.fit(volume, Stopping())}
    field = local_gain(image, image.blocks(None, _START_WINDOW_MM))
    stages = {"clic": Clustering(image, Squares(), fuzzy(2), field).run(_START).result()}
    if parameters.start == "stages":
        volume = _corrected(volume, stages["clic"])
        stages["fcm"] = fcm.fit(_started(volume, stages["clic"]), Fuzzy())
        stages["gmm"] = gmm.fit(_started(volume, stages["fcm"]), Stopping())
    return stages


def _corrected(volume: Volume, stage: Fit) -> Volume:
    return volume if stage.bias is None else replace(volume, data=volume.data / stage.bias)


def _started(volume: Volume, stage: Fit) -> Volume:
    return replace(volume, init=None if stage.failure else stage.labels)


def _stage_images(stages: dict[str, Fit], corrected: Volume) -> dict[str, Any]:
    labels = {f"stage-{n}-{name}": fit.labels for n, (name, fit) in enumerate(stages.items(), 1)}
    return {"images": {"stage-1-corrected": corrected.data[0]}, "label_images": labels}


METHOD = Method(
    "Fuzzy local Gaussian mixture: local weights and covariances, with a bias field",
    (
        "Ji, Xia, Sun, Chen, Xia and Feng (2012). Fuzzy local Gaussian mixture model for brain MR "
        "image segmentation.",
        "Archana (2012). Brain MR image segmentation using fuzzy local Gaussian mixture model.",
    ),
    Parameters,
    fit,
    published={
        "fuzzifier": 1.1,
        "weight_penalty": 0.0,
        "covariance_penalty": 0.0,
        "one_kernel": True,
        "shared_bias": True,
        "anchored": False,
    },
    models_bias=True,
    multichannel=True,
)
