"""The passes over all voxels of `local_mixture`, a row at a time so that they vectorise.

`data` is on the box. The mask, weights and costs have the margin of `blocks.with_margin`.
"""

import numpy as np

from voxmix.compute.jit import inline, kernel
from voxmix.compute.scalar import exp, log


@kernel
def weight_costs(
    start: int,
    stop: int,
    shares: np.ndarray,
    mask: np.ndarray,
    coverage: np.ndarray,
    penalty: np.float32,
) -> float:
    """Turn each class's smoothed weights into minus the log of its share. Returns the penalty."""
    classes, _, rows, columns = shares.shape
    each, energy = penalty / np.float32(classes), 0.0
    total = np.empty(columns, np.float32)
    for z in range(start, stop):
        for y in range(rows):
            inside, covered, costs = mask[z, y], coverage[z, y], np.float32(0)
            for x in range(columns):
                total[x] = penalty * covered[x] + np.float32(1e-30)
            for k in range(classes):
                row = shares[k, z, y]
                for x in range(columns):
                    total[x] += row[x]
            for k in range(classes):
                row = shares[k, z, y]
                for x in range(columns):
                    row[x] = -inside[x] * log((row[x] + each * covered[x]) / total[x])
                    costs += covered[x] * row[x]
            energy += float(each * costs)
    return energy


@kernel
def sum_features(
    start: int, stop: int, data: np.ndarray, pairs: np.ndarray, numbers: np.ndarray,
    size: np.ndarray, weights: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """Fill `sums` (F, K, blocks) for the planes of blocks from `start` to `stop`."""
    _, planes, rows, columns = data.shape
    count, classes, _ = sums.shape
    dz, dy, dx = int(planes > 1), int(rows > 1), int(columns > 1)
    features = np.ones((count, columns), np.float32)
    for plane in range(start, stop):
        for line in range(numbers.shape[1]):
            totals = np.zeros((count, classes, columns), np.float32)
            for z in range(plane * size[0], min((plane + 1) * size[0], planes)):
                for y in range(line * size[1], min((line + 1) * size[1], rows)):
                    _fill_features(features, data, pairs, z, y)
                    for k in range(classes):
                        weight = weights[k, z + dz, y + dy, dx:]
                        for f in range(count):
                            for x in range(columns):
                                totals[f, k, x] += weight[x] * features[f, x]
            for x in range(columns):
                block = numbers[plane, line, x // size[2]]
                if block >= 0:
                    for f in range(count):
                        for k in range(classes):
                            sums[f, k, block] += totals[f, k, x]


@kernel
def update_weights(
    start: int, stop: int, data: np.ndarray, pairs: np.ndarray, numbers: np.ndarray,
    size: np.ndarray, mask: np.ndarray, costs: np.ndarray, fields: np.ndarray,
    fuzzifier: np.float32, temperature: np.float32, weights: np.ndarray,
) -> tuple[float, float]:  # fmt: skip
    """Set `weights` to the best memberships, raised to the fuzzifier. Returns energy and change.

    `fields` (F * K + 1, blocks) holds the factors of the features, and last the window's coverage.
    """
    _, planes, rows, columns = data.shape
    classes, count = len(weights), pairs.shape[1]
    dz, dy, dx = int(planes > 1), int(rows > 1), int(columns > 1)
    features = np.ones((count, columns), np.float32)
    local = np.empty((len(fields), columns), np.float32)
    distances = np.empty((classes, columns), np.float32)
    work = np.empty((3, columns), np.float32)
    energy = change = 0.0
    for plane in range(start, stop):
        for line in range(numbers.shape[1]):
            for x in range(columns):
                block = max(numbers[plane, line, x // size[2]], 0)
                for f in range(len(fields)):
                    local[f, x] = fields[f, block]
            for z in range(plane * size[0], min((plane + 1) * size[0], planes)):
                for y in range(line * size[1], min((line + 1) * size[1], rows)):
                    _fill_features(features, data, pairs, z, y)
                    for k in range(classes):
                        cost = costs[k, z + dz, y + dy, dx:]
                        for x in range(columns):
                            distances[k, x] = cost[x] + local[k, x]
                        for f in range(1, count):
                            factor = local[f * classes + k]
                            for x in range(columns):
                                distances[k, x] += factor[x] * features[f, x]
                    inside = mask[z + dz, y + dy, dx:]
                    found = _share(distances, inside, local[-1], fuzzifier, temperature, work)
                    energy += float(found)
                    for k in range(classes):
                        weight, moved = weights[k, z + dz, y + dy, dx:], np.float32(0)
                        for x in range(columns):
                            moved += abs(distances[k, x] - weight[x])
                            weight[x] = distances[k, x]
                        change += float(moved)
    return energy, change


@inline
def _fill_features(out: np.ndarray, data: np.ndarray, pairs: np.ndarray, z: int, y: int) -> None:
    """Row 0 of `out` holds ones already."""
    channels, columns = len(data), out.shape[1]
    for c in range(channels):
        for x in range(columns):
            out[c + 1, x] = data[c, z, y, x]
    for f in range(channels + 1, len(out)):
        first, second = data[pairs[0, f] - 1, z, y], data[pairs[1, f] - 1, z, y]
        for x in range(columns):
            out[f, x] = first[x] * second[x]


@inline
def _share(
    distances: np.ndarray,
    inside: np.ndarray,
    coverage: np.ndarray,
    fuzzifier: np.float32,
    temperature: np.float32,
    work: np.ndarray,
) -> np.float32:
    """Turn one row's distances into weights, and return its energy.

    Both rules are a softmax: the entropy rule of the distances, the power rule of their logs.
    """
    classes, columns = distances.shape
    least, total, rate = work[0], work[1], work[2]
    power, one = fuzzifier > 1, np.float32(1)
    for x in range(columns):
        least[x], total[x] = np.float32(1e30), np.float32(0)
        rate[x] = one / (fuzzifier - one if power else temperature * coverage[x])
    for k in range(classes):
        if power:
            for x in range(columns):
                distances[k, x] = log(distances[k, x])
        for x in range(columns):
            least[x] = min(least[x], distances[k, x])
    for k in range(classes):
        for x in range(columns):
            # Far from every class, smaller shares would be subnormal numbers, which are slow.
            distances[k, x] = max((least[x] - distances[k, x]) * rate[x], np.float32(-40))
            total[x] += exp(distances[k, x])
    energy = np.float32(0)
    for x in range(columns):
        total[x] = log(total[x])
        soft_minimum = least[x] - total[x] / rate[x]
        energy += inside[x] * (exp(soft_minimum) if power else soft_minimum)
    for k in range(classes):
        for x in range(columns):
            distances[k, x] = inside[x] * exp(fuzzifier * (distances[k, x] - total[x]))
    return energy
