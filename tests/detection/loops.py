"""The arithmetic of boxes in plain Python, to check the detector's arrays against."""

import math

import numpy as np


def some_boxes(seed, count, reach):
    corner, size = np.random.default_rng(seed).uniform(1, reach, (2, count, 2))
    return np.hstack([corner, corner + size], dtype=np.float32)


def area(box):
    return (box[2] - box[0] + 1) * (box[3] - box[1] + 1)


def iou(a, b):
    width, height = (min(a[i + 2], b[i + 2]) - max(a[i], b[i]) + 1 for i in (0, 1))
    shared = max(width, 0) * max(height, 0)
    return shared / (area(a) + area(b) - shared)


def anchor(stride, size, ratio, row, column):
    width = round(math.sqrt(stride**2 / ratio))
    width, height = width * size / stride, round(width * ratio) * size / stride
    x, y = (stride * cell + (stride - 1) / 2 for cell in (column, row))
    return [x - (width - 1) / 2, y - (height - 1) / 2, x + (width - 1) / 2, y + (height - 1) / 2]


def _centred(box):
    width, height = box[2] - box[0] + 1, box[3] - box[1] + 1
    return box[0] + width / 2, box[1] + height / 2, width, height


def deltas(box, goal):
    (x, y, w, h), (gx, gy, gw, gh) = _centred(box), _centred(goal)
    return [(gx - x) / w, (gy - y) / h, math.log(gw / w), math.log(gh / h)]


def moved(box, by):
    x, y, w, h = _centred(box)
    x, y, w, h = x + by[0] * w, y + by[1] * h, w * math.exp(by[2]), h * math.exp(by[3])
    return [x - w / 2, y - h / 2, x + w / 2 - 1, y + h / 2 - 1]


def matches(anchors, objects, enough):
    """For each of the named anchors: its best IoU, that object, and whether it is positive."""
    ious = {name: [iou(box, goal) for goal in objects] for name, box in anchors.items()}
    closest = [max(row[number] for row in ious.values()) for number in range(len(objects))]
    return {
        name: (
            max(row),
            row.index(max(row)),
            max(row) >= enough or any(x > most - 1e-9 for x, most in zip(row, closest)),
        )
        for name, row in ious.items()
    }
