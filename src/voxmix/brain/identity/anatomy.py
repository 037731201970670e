"""Find which intensities are CSF, GM and WM from where they lie, in any contrast.

Three facts hold in every brain: CSF is at one end of the intensity range and lines the surface;
the first tissue under CSF is cortex; and the largest even regions further in are WM. None of them
needs an atlas or a known orientation.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from voxmix.brain.identity.contrast import layering, odds_of_bright_csf, read_cortex
from voxmix.brain.identity.points import Points
from voxmix.core.fit import Fit
from voxmix.core.volume import Anatomy, Volume
from voxmix.model.lattice import quantile
from voxmix.model.noise import noise_level

CONTRASTS = ("t1", "t2", "pd", "flair")
_NEWBORN_ML = 700
_FAINT_FLAIR = 3  # log odds: a real FLAIR can show next to no cortex


@dataclass(frozen=True, eq=False)
class Reading:
    """What one image says of the tissues."""

    anchors: tuple[np.ndarray, ...]  # flat indices into the box, for CSF, GM and WM
    contrast: str
    stated: bool  # the user settled the order of the tissues
    odds: float  # the image's own log odds for that order
    merit: float  # how well the image tells the tissues apart
    noise: float
    layering: float  # 0 if the surface looks like the interior, 1 if they have nothing in common


def read_images(volume: Volume, contrasts: list[str | None]) -> list[Reading]:
    """Read each image by itself. A given contrast, priors or starting labels settle the order."""
    return [_read(volume, channel, contrast) for channel, contrast in enumerate(contrasts)]


def anatomy_of(readings: list[Reading]) -> Anatomy:
    """The anchors of the image that shows the tissues best."""
    best = int(np.argmax([reading.merit for reading in readings]))
    noise = np.array([reading.noise for reading in readings])
    return Anatomy(readings[best].anchors, noise, best)


def tissue_order(fit: Fit, anatomy: Anatomy) -> np.ndarray:
    """The fit's classes as CSF, GM and WM: the assignment that covers the anchors best."""
    cover = np.array([[one.take(at).mean() for one in fit.maps] for at in anatomy.anchors])
    return np.array(max(permutations(range(3)), key=lambda order: cover[range(3), order].sum()))


def _read(volume: Volume, channel: int, contrast: str | None) -> Reading:
    points = Points(volume, channel)
    expected = _expected_levels(volume, points)
    inner = points.shell(0.25, 1)
    ends = points.extremes(inner)
    bright_odds = odds_of_bright_csf(points, np.ptp(ends))
    if expected is not None:
        bright = bool(expected[0] > expected[2])
    else:
        bright = bright_odds > 0 if contrast is None else contrast in ("t2", "pd")
    odds = bright_odds if bright else -bright_odds
    # In marked atrophy, CSF can be the largest even region even this far in.
    solid = np.abs(points.means - ends[int(bright)]) >= 0.3 * np.ptp(ends)
    core = points.flattest(points.shell(0.35, 0.75) & solid, 0.25)
    core = core if core.any() else solid
    tissue = points.median(core) if expected is None else expected[2]

    # From here on, CSF is near -1 and the tissue further in near 0, whatever the contrast.
    span = (tissue - ends[int(bright)]) or 1.0
    level = (points.means - tissue) / span
    cortex, crest, folded_odds = read_cortex(points, tissue, span)
    millilitres = points.lattice.mask.sum() * points.lattice.spacing.prod() / 1000
    newborn = min(points.lattice.box) > 1 and millilitres < _NEWBORN_ML
    # Past infancy only FLAIR puts the cortex beyond WM, so any other contrast needs more proof.
    needed = -1.0 if newborn else 1.5 if bright or contrast else 0
    # Noise alone makes half of all walks overshoot and levels the ranks, which reads as evidence.
    noise = noise_level(points.image, points.mask)
    needed += 35 * max(noise / abs(span) - 0.12, 0)
    if expected is not None:
        _, grey, white = (expected - tissue) / span
        folded = grey > white
        odds = min(odds, folded_odds if folded else needed - folded_odds)
    elif folded := contrast == "flair" or folded_odds > needed:
        white = quantile(level[points.flattest(points.shell(0.6, 1) & (level > -0.5), 0.25)], 0.5)
        grey = max(crest, white + 0.05)
        odds = min(odds, folded_odds + _FAINT_FLAIR)
    else:
        white = quantile(level[points.flattest(inner, 0.25)], 0.85)
        # In coarse voxels a walk may never leave the CSF.
        grey = min(max(cortex, -0.5), white - 0.1)

    stated = expected is not None or contrast is not None
    if not stated:
        odds = min(abs(bright_odds), abs(folded_odds - needed))

    chosen = _anchor_points(points, level, grey, white)
    levels = [points.median(at) for at in chosen]
    if bright:
        found = "t2" if folded or levels[0] > 1.45 * levels[2] else "pd"
    else:
        found = "flair" if folded and not newborn else "t1"
    merit = np.abs(np.diff(levels)).min() / (quantile(points.roughness[core], 0.5) or 1.0)
    # Thick slices look even and so score well; an adult T1 is nearly always the better guide.
    merit *= len(level) * (0.25 if folded else 1 if bright else 4)
    anchors = tuple(points.voxels[at] for at in chosen)
    return Reading(anchors, contrast or found, stated, odds, merit, noise, layering(points))


def _expected_levels(volume: Volume, points: Points) -> np.ndarray | None:
    """The intensity of each tissue where the user's priors or labels are surest of it."""
    if volume.priors is not None:
        likely = np.array([prior.take(points.voxels) for prior in volume.priors])
    elif volume.init is not None:
        likely = volume.init.take(points.voxels) == np.arange(1, 4)[:, None]
    else:
        return None
    levels = [points.median(points.flattest(one >= 0.8 * one.max(), 0.5)) for one in likely]
    return np.array(levels) if likely.std(axis=1).min() > 0.01 and len(set(levels)) == 3 else None


def _anchor_points(
    points: Points, level: np.ndarray, grey: float, white: float
) -> list[np.ndarray]:
    inner = points.shell(0.25, 1)
    distances = np.abs(level - np.array([[-1], [grey], [white]], np.float32))
    nearest = distances.argmin(axis=0)
    found = (
        _purest_csf(points, level, inner),
        points.flattest((nearest == 1) & points.shell(0, 0.6), 0.3),
        points.flattest((nearest == 2) & inner, 0.3),
    )
    # A class that no point is nearest to gets the closest ones; the checks will then fail.
    return [at if at.any() else far == far.min() for at, far in zip(found, distances, strict=True)]


def _purest_csf(points: Points, level: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The furthest points away from the skull: the ventricles, as a rule.

    A tight mask holds little pure CSF, so a free cluster would drift into dark GM.
    """
    places = points.positions * points.lattice.voxel_size
    purest = inner & (level <= quantile(level[inner], 0.005))
    # CSF is found all over the brain. One compact blob beyond it is a cavity or a bleed.
    distance = np.linalg.norm(places - np.median(places[purest], axis=0), axis=1)
    spread = quantile(distance[purest], 0.5)
    away = inner & (distance > 2 * spread)
    if spread > 0.38 * np.sqrt(places.var(axis=0).sum()) or not away.any():
        return purest
    others = away & (level <= quantile(level[away], 0.005))
    even = quantile(points.roughness[others], 0.5) < quantile(points.roughness, 0.4)
    return others if even else purest
