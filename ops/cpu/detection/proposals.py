"""Making proposals, matching them with objects, and sharing them among a pyramid's levels."""

import numpy as np

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I32, I64
from blobgraph.backends.cpu.table import launch_now
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import Allocator, eager_kernel, tuned
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32, INT32, INT64, Array
from blobgraph.ops.cpu.detection.overlaps import best_matches, suppress
from blobgraph.ops.cpu.sparse.templates import CpuTemplates
from blobgraph.ops.detection.boxes import check_finite
from blobgraph.ops.detection.geometry import LEVEL_SLACK
from blobgraph.ops.detection.padded_proposals import GeneratePaddedProposals
from blobgraph.ops.detection.proposals import DistributeFpnProposals
from blobgraph.ops.detection.sampling import SampleKeypointRois, SampleRois
from blobgraph.ops.templates.proposals import lower_proposals


@tuned("cpu", GeneratePaddedProposals)
def padded_proposals(b: Builder, node: Node[GeneratePaddedProposals]) -> None:
    lower_proposals(CpuTemplates(b), node, suppress)


@eager_kernel(SampleRois)
@eager_kernel(SampleKeypointRois)
def sample(
    op: SampleRois | SampleKeypointRois, allocate: Allocator, *inputs: Array
) -> tuple[Array, ...] | None:
    """Only the matching meets every pair of boxes. The rest is little work, and stays in NumPy."""
    if inputs[0].dtype != FLOAT32:
        return None
    with np.errstate(all="ignore"):
        return op.sample(best_matches, *inputs)


@inline
def _level_of(roi: F32, extra: float, least_areas: F32, levels: int) -> int:
    area = (roi[3] - roi[1] + np.float32(extra)) * (roi[4] - roi[2] + np.float32(extra))
    level = 0
    while level + 1 < levels and area >= least_areas[level]:
        level += 1
    return level


@kernel
def _distribute(
    task: Task,
    rois: F32,
    count: int,
    extra: float,
    least_areas: F32,
    levels: int,
    ends: I64,
    by_level: F32,
    restore: I32,
) -> None:
    """A counting sort. `ends` starts as zeros, and gets where each level's rows end."""
    for i in range(count):
        for later in range(_level_of(rois + 5 * i, extra, least_areas, levels) + 1, levels):
            ends[later] += 1
    for i in range(count):
        level = _level_of(rois + 5 * i, extra, least_areas, levels)
        for field in range(5):
            by_level[5 * ends[level] + field] = rois[5 * i + field]
        restore[i] = ends[level]
        ends[level] += 1


@eager_kernel(DistributeFpnProposals)
def distribute(
    op: DistributeFpnProposals, allocate: Allocator, rois: Array
) -> tuple[Array, ...] | None:
    if rois.dtype != FLOAT32:
        return None
    check_finite("RoI", rois)
    steps = np.arange(op.roi_min_level + 1.0, op.roi_max_level + 1.5) - op.roi_canonical_level
    with np.errstate(over="ignore"):
        least_sides = (2**steps - LEVEL_SLACK) * op.roi_canonical_scale
        least_areas = np.where(least_sides > 0, least_sides**2, -np.inf).astype(FLOAT32)
    ends = np.zeros(len(steps), INT64)
    by_level, restore = np.empty_like(rois), np.empty(len(rois), INT32)
    sizes = len(rois), float(op.legacy_plus_one), least_areas, len(ends)
    launch_now(_distribute, 1, rois, *sizes, ends, by_level, restore)
    return *np.split(by_level, ends[:-1]), restore
