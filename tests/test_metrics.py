import json
import math

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import binary_erosion
from scipy.spatial.distance import cdist

from voxmix import InputError, metrics
from voxmix.cli import main

masks = arrays(bool, (5, 6, 4)).filter(np.any)


def test_overlap_measures_by_hand():
    found, truth = np.arange(10) < 6, (np.arange(10) >= 3) & (np.arange(10) < 7)
    assert metrics.dice(found, truth) == pytest.approx(6 / 10)
    assert metrics.jaccard(found, truth) == pytest.approx(3 / 7)
    assert metrics.volume_similarity(found, truth) == pytest.approx(8 / 10)


def test_empty_masks():
    empty, full = np.zeros((3, 3), bool), np.ones((3, 3), bool)
    assert metrics.dice(empty, empty) == metrics.jaccard(empty, empty) == 1
    assert metrics.hausdorff95(empty, empty) == 0
    assert metrics.hausdorff95(empty, full) == math.inf


@given(masks, masks)
def test_hausdorff_equals_all_pairs_distances(found, truth):
    spacing = (1, 2.5, 0.5)
    distances = cdist(*(np.argwhere(m & ~binary_erosion(m)) * spacing for m in (found, truth)))
    expected = max(np.percentile(distances.min(axis), 95) for axis in (0, 1))
    assert metrics.hausdorff95(found, truth, spacing) == pytest.approx(expected)


@given(*[arrays(np.int8, (5, 6, 4), elements=st.sampled_from([-3, 0, 1, 90]))] * 2)
def test_labels_score_as_their_masks_do_in_either_memory_order(found, truth):
    spacing = (1, 2.5, 0.5)
    expected = {}
    for label in set(np.union1d(found, truth)) - {0}:
        pair = found == label, truth == label
        overlaps = (metrics.dice, metrics.jaccard, metrics.volume_similarity)
        expected[label] = {measure.__name__: measure(*pair) for measure in overlaps}
        expected[label]["hausdorff95"] = pytest.approx(metrics.hausdorff95(*pair, spacing))
    assert metrics.label_scores(found, truth, spacing) == expected
    assert metrics.label_scores(found, np.asfortranarray(truth, float), spacing) == expected


def test_a_single_slice_has_the_outline_of_a_2d_image():
    radius = np.hypot(*np.mgrid[-15:16, -15:16])
    found, truth = radius < 12, (radius < 12) & (radius > 3)
    flat = metrics.hausdorff95(found, truth)
    assert metrics.hausdorff95(found[..., None], truth[..., None]) == flat > 5


def test_image_measures_by_hand_without_integer_wraparound():
    truth, found = np.array([10, 20, 30, 40], np.uint8), np.array([12, 20, 26, 40], np.uint8)
    assert metrics.image_scores(found, truth) == pytest.approx(
        {
            "average_difference": 0.5,
            "mean_absolute_difference": 1.5,
            "maximum_distance": 4,
            "image_fidelity": 1 - 20 / 3000,
            "mse": 5,
            "snr": 10 * math.log10(3000 / 20),
            "psnr": 10 * math.log10(255**2 / 5),
        }
    )
    assert metrics.psnr(found, truth.astype(float)) == pytest.approx(10 * math.log10(40**2 / 5))
    assert list(metrics.image_scores(truth, truth).values()) == [0, 0, 0, 1, 0, math.inf, math.inf]


def test_misuse_is_refused():
    with pytest.raises(InputError, match="shapes"):
        metrics.mse(np.ones((3, 1)), np.ones(3))
    with pytest.raises(InputError, match="label_scores"):
        metrics.dice(np.arange(4), np.arange(4))


@pytest.fixture
def score(tmp_path, capsys):
    def run(found, truth, *options):
        for name, image in (("found", found), ("truth", truth)):
            image.to_filename(tmp_path / f"{name}.nii")
        status = main(["score", f"{tmp_path}/found.nii", f"{tmp_path}/truth.nii", *options])
        return status, *capsys.readouterr()

    return run


def slabs(shift=0):
    labels = np.zeros((12, 9, 20), np.uint8)
    labels[2:10, 1:7, 2 + shift : 8 + shift] = 1
    labels[2:10, 1:7, 14:18] = 2
    return nibabel.Nifti1Image(labels, np.diag([1, 1, 2.5, 1]))


def noise(seed, scale=100):
    values = np.random.default_rng(seed).uniform(0, scale, (12, 9, 20))
    return nibabel.Nifti1Image(values, slabs().affine)


def test_command_scores_scaled_floats_in_another_axis_order(score):
    turned = slabs(shift=2).as_reoriented([[2, -1], [0, 1], [1, -1]])
    stored = nibabel.Nifti1Image(turned.get_fdata(), turned.affine, dtype=np.uint8)
    status, out, _ = score(stored, slabs(), "--json")
    classes = json.loads(out)["classes"]
    assert status == 0
    assert classes["1"]["dice"] == pytest.approx(4 / 6)
    assert classes["1"]["hausdorff95"] == pytest.approx(5)
    assert classes["2"] == {"dice": 1, "jaccard": 1, "volume_similarity": 1, "hausdorff95": 0}
    assert score(stored, slabs())[1].splitlines()[-1].split()[:2] == ["mean", "0.8333"]


@pytest.mark.parametrize("scale", [100, 0.001])
def test_command_scores_intensity_images(score, scale):
    found, truth = noise(0, scale), noise(1, scale)
    expected = np.mean((found.get_fdata() - truth.get_fdata()) ** 2)
    assert json.loads(score(found, truth, "--json")[1])["mse"] == pytest.approx(expected)
    assert json.loads(score(truth, truth, "--json")[1])["psnr"] is None


def test_command_refuses_what_it_cannot_compare(score):
    status, _, error = score(slabs(), noise(0))
    assert (status, "truth.nii: does not hold labels" in error) == (2, True)
    assert score(slabs(), noise(0), "--as", "images")[0] == 0
    status, _, error = score(slabs().slicer[1:], slabs())
    assert (status, "another grid" in error) == (2, True)


def test_command_reads_a_probability_mask_as_segment_does(score, tmp_path):
    found, truth, chances = noise(0), noise(1), noise(2, 1)
    chances.to_filename(mask := tmp_path / "mask.nii")
    inside = chances.get_fdata() > 0.5 * min(chances.get_fdata().max(), 1)
    expected = np.mean((found.get_fdata() - truth.get_fdata())[inside] ** 2)
    assert json.loads(score(found, truth, "--mask", str(mask), "--json")[1])[
        "mse"
    ] == pytest.approx(expected)
