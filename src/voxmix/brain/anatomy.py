"""Find which intensities are CSF, GM and WM from where they lie, in any contrast.

Three facts hold in every brain: CSF is at one end of the intensity range and lines the surface;
the first tissue under CSF is cortex; and the largest even regions further in are WM. None of them
needs an atlas or a known orientation.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from voxmix.core.errors import InputError
from voxmix.core.fit import Fit
from voxmix.core.volume import Anatomy, Volume
from voxmix.model.bias import field_from_slopes
from voxmix.model.lattice import flattest, quantile, survey_of
from voxmix.model.noise import noise_level

CONTRASTS = ("t1", "t2", "pd", "flair")
_WALK_MM = np.arange(7)
_FEWEST_POINTS = 100
_NEWBORN_ML = 700


@dataclass(frozen=True, eq=False)
class Reading:
    """What one image says of the tissues."""

    anchors: tuple[np.ndarray, ...]  # flat indices into the box, for CSF, GM and WM
    contrast: str
    csf_bright: bool  # as the data say, whatever contrast was given
    merit: float  # how well the image tells the tissues apart
    noise: float


def read_images(volume: Volume, contrasts: list[str | None]) -> list[Reading]:
    """Read each image by itself. A given contrast, priors or starting labels settle the order."""
    return [_Image(volume, channel).read(contrast) for channel, contrast in enumerate(contrasts)]


def anatomy_of(readings: list[Reading]) -> Anatomy:
    """The anchors of the image that shows the tissues best."""
    best = int(np.argmax([reading.merit for reading in readings]))
    noise = np.array([reading.noise for reading in readings])
    return Anatomy(readings[best].anchors, (0, 1, 2), noise, best)


def tissue_order(fit: Fit, anatomy: Anatomy) -> np.ndarray:
    """The fit's classes as CSF, GM and WM: the assignment that covers the anchors best."""
    cover = np.array([[one.take(at).mean() for one in fit.maps] for at in anatomy.anchors])
    return np.array(max(permutations(range(3)), key=lambda order: cover[range(3), order].sum()))


class _Image:
    """One image at the lattice points whose surroundings lie in the mask, roughly corrected."""

    def __init__(self, volume: Volume, channel: int) -> None:
        lattice, surveys = survey_of(volume)
        mean, roughness, slopes = surveys[channel]
        inside = np.isfinite(roughness)
        if np.count_nonzero(inside) < _FEWEST_POINTS:
            raise InputError(
                f"Image {channel + 1} has too few solid voxels in the mask to be a brain. "
                "Check the mask, or use --classes for other kinds of image."
            )
        mean = np.maximum(mean, 0.02 * np.abs(mean[inside]).mean() or 1)
        relative = roughness / mean
        flat = relative <= quantile(relative[inside], 0.5)
        field = np.exp(field_from_slopes(lattice, np.log(mean), flat)[inside])
        self.image, self.mask = volume.data[channel], volume.present[channel]
        self.lattice, self.field = lattice, field
        self.values, self.roughness = mean[inside] / field, roughness[inside] / field
        self.slopes = slopes[:, inside].T
        self.voxels = lattice.voxels[inside]
        self.positions = np.array(np.unravel_index(self.voxels, lattice.box)).T
        self.depth = lattice.depth[inside]
        self.depths = np.sort(self.depth)
        self.expected = None  # (3, points): how likely the user thinks each tissue
        if volume.priors is not None:
            self.expected = np.array([prior.take(self.voxels) for prior in volume.priors])
        elif volume.init is not None:
            self.expected = volume.init.take(self.voxels) == np.arange(1, 4)[:, None]

    def shell(self, outer: float, inner: float) -> np.ndarray:
        """The points between two quantiles of depth, which suit a brain of any size."""
        low, high = (self.depths[round(share * (len(self.depths) - 1))] for share in (outer, inner))
        return (self.depth >= low) & (self.depth <= high)

    def flattest(self, chosen: np.ndarray, share: float) -> np.ndarray:
        return flattest(self.roughness, chosen, share)

    def read(self, contrast: str | None) -> Reading:
        middle, inner = self.shell(0.35, 0.75), self.shell(0.25, 1)
        core = self.flattest(middle, 0.25)
        tissue = _median(self.values[core])
        ends = self.extremes(inner)
        found_bright = self.csf_is_bright(middle, tissue, ends)
        bright = found_bright if contrast is None else contrast in ("t2", "pd")
        expected = self.expected_levels()
        if expected is not None:
            bright, tissue = bool(expected[0] > expected[2]), expected[2]
        fluid = ends[int(bright)]
        # From here on, CSF is near -1 and the tissue further in near 0, whatever the contrast.
        span = (tissue - fluid) or 1.0
        level = (self.values - tissue) / span
        cortex, overshoot = self.cortex_level(level, tissue, span)
        deep = self.flattest(self.shell(0.6, 1) & (level > -0.5), 0.25)
        far = quantile(level[self.shell(0.6, 1)], 0.85)
        # Late in infancy the cortex is a faint ridge too, but myelinated WM lies well beyond it.
        folded = contrast == "flair" or (overshoot and cortex > max(_median(level[deep]), far / 4))
        if expected is not None:
            _, grey, white = (expected - tissue) / span
            folded = grey > white
        elif folded:  # the cortex lies further from CSF than WM does
            white = _median(level[deep])
            grey = max(cortex, white + 0.05)
        else:
            white = quantile(level[self.flattest(inner, 0.25)], 0.85)
            grey = min(cortex, white - 0.1)
        nearest = np.abs(level - np.array([[-1], [grey], [white]], np.float32)).argmin(axis=0)
        found = (
            self.ventricles(level, inner),
            self.flattest((nearest == 1) & self.shell(0, 0.6), 0.3),
            self.flattest((nearest == 2) & inner, 0.3),
        )
        # A class that no point is nearest to gets the closest ones; the checks will then fail.
        chosen = tuple(
            points if points.any() else np.abs(level - at) == np.abs(level - at).min()
            for points, at in zip(found, (-1, grey, white), strict=True)
        )
        levels = [_median(self.values[points]) for points in chosen]
        merit = np.abs(np.diff(levels)).min() / (_median(self.roughness[core]) or 1.0)
        # Thick slices look even and so score well; an adult T1 is nearly always the better guide.
        return Reading(
            tuple(self.voxels[points] for points in chosen),
            contrast or self.name(bright, folded, levels),
            found_bright,
            float(merit) * (0.25 if folded else 1 if bright else 4) * len(self.values),
            noise_level(self.image, self.mask),
        )

    def expected_levels(self) -> np.ndarray | None:
        """The intensity of each tissue where the user's priors or labels are surest of it."""
        if self.expected is None:
            return None
        surest = [self.flattest(likely >= 0.8 * likely.max(), 0.5) for likely in self.expected]
        levels = np.array([_median(self.values[points]) for points in surest])
        return levels if self.expected.std() > 0.03 and len(set(levels)) == 3 else None

    def extremes(self, chosen: np.ndarray) -> np.ndarray:
        """The darkest and brightest level that most octants reach, which no one lesion can set."""
        octant = (self.positions > self.positions.mean(axis=0)) @ [1, 2, 4]
        parts = [self.values[chosen & (octant == n)] for n in range(8)]
        return np.median([np.quantile(part, [0.01, 0.99]) for part in parts if len(part)], axis=0)

    def csf_is_bright(self, middle: np.ndarray, tissue: float, ends: np.ndarray) -> bool:
        """CSF makes the longer tail, and draws the surface towards its own intensity."""
        rim, under = (
            np.quantile(self.values[s], [0.5, 0.97]) for s in (self.shell(0, 0.2), middle)
        )
        return bool(ends.sum() - 2 * tissue + (rim - under) @ [2, 1] > 0.15 * np.ptp(ends))

    def cortex_level(self, level: np.ndarray, tissue: float, span: float) -> tuple[float, bool]:
        """Walk from the edges of sulci into the tissue.

        Returns the level 2 mm in, and whether most walks fall back towards CSF's level after it.
        """
        edges = (level < -0.5) & self.shell(0, 0.6) & (self.roughness > _median(self.roughness))
        size = self.lattice.voxel_size
        inward = np.sign(span) * self.slopes[edges] / (size * np.maximum(self.lattice.reach, 1))
        inward /= np.maximum(np.linalg.norm(inward, axis=1, keepdims=True), 1e-30)
        path = self.positions[edges].T[..., None] + (inward / size).T[..., None] * _WALK_MM
        voxels = np.ravel_multi_index(tuple(np.rint(path).astype(int)), self.image.shape, "clip")
        walks = (self.image.take(voxels) / self.field[edges, None] - tissue) / span
        walks = walks[self.mask.take(voxels).all(axis=1) & (walks[:, 3:].min(axis=1) > -0.5)]
        if not len(walks):
            return -0.4, False
        falls = np.mean(walks[:, 2:4].max(axis=1) > walks[:, 5:].max(axis=1))
        return _median(walks[:, 2]), bool(falls > 0.55)

    def ventricles(self, level: np.ndarray, inner: np.ndarray) -> np.ndarray:
        """The purest CSF away from the skull.

        A tight mask holds little pure CSF, so a free cluster would drift into dark GM.
        """
        places = self.positions * self.lattice.voxel_size
        purest = inner & (level <= quantile(level[inner], 0.005))
        # CSF is found all over the brain. One compact blob beyond it is a cavity or a bleed.
        distance = np.linalg.norm(places - np.median(places[purest], axis=0), axis=1)
        spread = _median(distance[purest])
        away = inner & (distance > 2 * spread)
        if spread > 0.38 * np.sqrt(places.var(axis=0).sum()) or not away.any():
            return purest
        others = away & (level <= quantile(level[away], 0.005))
        even = _median(self.roughness[others]) < quantile(self.roughness, 0.4)
        return others if even else purest

    def name(self, bright: bool, folded: bool, levels: list[float]) -> str:
        if bright:
            return "t2" if folded or levels[0] > 1.45 * levels[2] else "pd"
        millilitres = self.lattice.mask.sum() * self.lattice.spacing.prod() / 1000
        newborn = min(self.image.shape) > 1 and millilitres < _NEWBORN_ML
        return "flair" if folded and not newborn else "t1"


def _median(values: np.ndarray) -> float:
    return quantile(values, 0.5)
