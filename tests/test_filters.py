import numpy as np
import pytest
from scipy import ndimage

from voxmix.model.filters import depth, separable_filter
from voxmix.model.noise import noise_level
from voxmix.model.polynomial import PolynomialBasis

SHAPES = [(7, 9, 21), (1, 30, 5), (2, 1, 3)]


@pytest.mark.parametrize("mode", ["nearest", "constant"])
@pytest.mark.parametrize("shape", SHAPES)
def test_separable_filter_matches_scipy(shape, mode):
    random = np.random.default_rng(0)
    expected = image = random.normal(size=shape)
    taps = [random.normal(size=length) for length in (3, 1, 7)]
    for axis, weights in enumerate(taps):
        expected = ndimage.correlate1d(expected, weights, axis, mode=mode)
    np.testing.assert_allclose(
        separable_filter(image, taps, mode == "nearest"), expected, atol=1e-4
    )


def test_depth_matches_scipy():
    mask = np.random.default_rng(0).random((12, 15, 9)) > 0.01
    exact = ndimage.distance_transform_edt(mask, (1, 2, 1.5))
    np.testing.assert_allclose(depth(mask, (1, 2, 1.5), 4.2), np.minimum(exact, 4.2), rtol=1e-6)


@pytest.mark.parametrize("shape", [(50, 50, 50), (1, 300, 300)])
@pytest.mark.parametrize("rounded", [False, True])
def test_noise_level_ignores_edges_and_survives_few_grey_levels(shape, rounded):
    random = np.random.default_rng(0)
    image = 50.0 * (ndimage.gaussian_filter(random.normal(size=shape), 4) > 0)
    image += random.normal(0, 1.5, shape)
    found = noise_level(image.round() if rounded else image, np.ones(shape, bool))
    assert found == pytest.approx(1.5, rel=0.05)


@pytest.mark.parametrize("shape", SHAPES)
def test_polynomial_field_equals_its_design_matrix(shape):
    basis = PolynomialBasis(shape, 3)
    coefficients = np.random.default_rng(0).normal(size=len(basis.orders))
    expected = basis.at(np.arange(np.prod(shape))) @ coefficients
    np.testing.assert_allclose(basis.evaluate(coefficients, basis.tables).flat, expected, atol=1e-4)
    mask, gains = np.random.default_rng(0).random(shape) > 0.3, np.full(shape, 2, np.float32)
    basis.exponential(coefficients, mask, gains)
    np.testing.assert_allclose(gains.flat, 2 * np.exp(expected * mask.flat), rtol=1e-4)
