"""Scalar float32 steps that vectorise inside kernels, where numba's own `exp` and `log` do not."""

import numpy as np

from voxmix.compute.jit import inline

# Plain literals would widen a step's arithmetic to float64.
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_BITS_OF_ROOT_HALF = 0x3F3504F3


@inline
def exp(x: np.float32) -> np.float32:
    """e^x with x clamped to [-87, 87], so never 0 or infinite. Relative error under 1e-5."""
    return unclamped_exp(min(max(np.float32(x), np.float32(-87)), np.float32(87)))


@inline
def log(x: np.float32) -> np.float32:
    """ln x for finite x, raised to 1e-37 if below it. Relative error under 1e-6."""
    return unclamped_log(max(np.float32(x), np.float32(1e-37)))


@inline
def unclamped_exp(x: np.float32) -> np.float32:
    power = np.floor(x * np.float32(1.442695041) + np.float32(0.5))
    rest = x - power * np.float32(0.6931471806)
    series = np.float32(1 / 120) + rest * np.float32(1 / 720)
    series = np.float32(1 / 24) + rest * series
    series = np.float32(1 / 6) + rest * series
    series = np.float32(1 / 2) + rest * series
    series = np.float32(1) + rest * (np.float32(1) + rest * series)
    return series * np.int32((np.int32(power) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float32)


@inline
def unclamped_log(x: np.float32) -> np.float32:
    bits = np.float32(x).view(np.int32)
    power = np.int32(np.int32(bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (power << _MANTISSA_BITS)).view(np.float32)  # 0.707 to 1.414
    ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    square = ratio * ratio
    series = np.float32(2 / 5) + square * np.float32(2 / 7)
    series = np.float32(2) + square * (np.float32(2 / 3) + square * series)
    return ratio * series + np.float32(power) * np.float32(0.6931471806)


@inline
def uniform(key: np.uint32, counter: np.uint32) -> np.float32:
    """Number `counter` of the stream `key`, strictly between 0 and 1.

    It has no state, so the order of the calls and the thread that makes them do not matter.
    """
    # The key enters twice, or one stream would be a reordering of another.
    bits = _scramble(np.uint32(_scramble(np.uint32(np.uint32(counter) ^ key)) ^ key))
    return (np.float32(np.int32(bits >> np.uint32(9))) + np.float32(0.5)) * np.float32(2.0**-23)


@inline
def _scramble(bits: np.uint32) -> np.uint32:
    """The 32-bit finaliser of Appleby's MurmurHash3."""
    bits = np.uint32(np.uint64(bits ^ (bits >> np.uint32(16))) * np.uint64(0x85EBCA6B))
    bits = np.uint32(np.uint64(bits ^ (bits >> np.uint32(13))) * np.uint64(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> np.uint32(16)))
