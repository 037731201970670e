import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxmix import InputError, wavelets

RANDOM = np.random.default_rng(0)


def filtered(image, axis, taps, origin, step):
    return sum(tap * np.roll(image, int(step * (i - origin)), axis) for i, tap in enumerate(taps))


def real_band(image, level, trees, highs):
    """One band of one choice of trees, by periodic convolution."""
    q, p = wavelets._Q, wavelets._P
    first = {
        "a": [(wavelets._H0, 2), (wavelets._H1, 2)],
        "b": [(wavelets._H0, 1), (wavelets._H1, 3)],
    }
    later = {"a": [(q, 4.5), (p, 4.5)], "b": [(q[::-1], 4.5), (p[::-1], 4.5)]}
    for stage in range(1, level + 1):
        for axis, (tree, high) in enumerate(zip(trees, highs, strict=True)):
            taps, origin = (first if stage == 1 else later)[tree][high and stage == level]
            image = filtered(image, axis, taps, origin, 2 ** (stage - 1))
    return image


@given(
    st.lists(st.integers(1, 9), min_size=2, max_size=3),
    st.integers(1, 2),
    st.sampled_from(["mirror", "periodic"]),
)
def test_inverse_is_exact_at_any_size(shape, levels, boundary):
    image = RANDOM.normal(size=shape)
    transform = wavelets.forward(image, levels, boundary)
    assert [len(bands) for bands in transform.details] == [{2: 6, 3: 28}[len(shape)]] * levels
    np.testing.assert_allclose(wavelets.inverse(transform), image, atol=1e-12)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_bands_match_the_trees_filtered_one_by_one(level):
    image = RANDOM.normal(size=(13, 18))
    expected = []
    for highs in ((0, 1), (1, 0), (1, 1)):
        aa, ab, ba, bb = (real_band(image, level, t, highs) for t in ("aa", "ab", "ba", "bb"))
        expected += [(aa - bb + 1j * (ab + ba)) / 2, (aa + bb + 1j * (ba - ab)) / 2]
    found = wavelets.forward(image, level, "periodic").details[-1]
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_lowpass_is_the_mean_of_the_aligned_trees(level):
    image = RANDOM.normal(size=(13, 18))
    delay = {"a": 2 ** (level - 1) - 1, "b": -(2 ** (level - 1))}
    aligned = [
        np.roll(real_band(image, level, trees, (0, 0)), [delay[tree] for tree in trees], (0, 1))
        for trees in itertools.product("ab", repeat=2)
    ]
    found = wavelets.lowpass(image, level, "periodic")
    np.testing.assert_allclose(found, np.mean(aligned, axis=0), atol=1e-6)


def test_a_constant_has_no_detail():
    image = np.full((5, 6, 7), 3.0)
    assert np.abs(wavelets.forward(image).details).max() < 1e-12
    np.testing.assert_allclose(wavelets.lowpass(image, 2), 3, rtol=1e-6)


def test_shifting_the_image_shifts_every_band():
    image = RANDOM.normal(size=(11, 14))
    still, moved = (wavelets.forward(x, 3, "periodic") for x in (image, np.roll(image, 3, 1)))
    np.testing.assert_allclose(moved.details, np.roll(still.details, 3, -1), atol=1e-12)


@pytest.mark.parametrize("level", [1, 2])
def test_features_of_an_impulse_are_centred_on_it(level):
    impulse = np.pad([[1.0]], 20)
    smooth = wavelets.lowpass(impulse, level)
    np.testing.assert_allclose(smooth, smooth[::-1, ::-1], atol=1e-7)
    for feature in (smooth, *wavelets.magnitudes(impulse, level)):
        centroid = (np.indices(impulse.shape) * feature).sum(axis=(1, 2)) / feature.sum()
        np.testing.assert_allclose(centroid, 20, atol=1e-4)


@pytest.mark.parametrize("level", [2, 3])
def test_a_plane_wave_excites_its_own_band(level):
    rows, columns = np.indices((64, 64))
    for band, angle in enumerate(np.radians([-15, 15, -75, 75, 45, -45])):
        along = rows * np.sin(angle) + columns * np.cos(angle)
        wave = np.cos(along * 1.6 * np.pi / 2**level)
        assert np.argmax([m[32, 32] for m in wavelets.magnitudes(wave, level)]) == band


def test_the_cheap_detail_follows_the_pooled_magnitudes():
    radius = np.linalg.norm(np.indices((24, 24, 24)) - 11.3, axis=0)
    image = (radius < 7).astype(np.float32)
    pooled = np.sqrt(sum(band**2 for band in wavelets.magnitudes(image, 1)))
    cheap = wavelets.detail_strength(image, wavelets.lowpass(image, 1), 1)
    assert np.corrcoef(pooled.ravel(), cheap.ravel())[0, 1] > 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 2, 2, 2)),), "1 to 3 axes"),
        ((np.full((2, 2), np.nan),), "NaN"),
        ((np.ones((2, 2)), 0), "level"),
        ((np.ones((2, 2, 2)), 6), "the limit is"),
        ((np.ones((2, 2)), 1, "zero"), "mirror or periodic"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        wavelets.forward(*arguments)
