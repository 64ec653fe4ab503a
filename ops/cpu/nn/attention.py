"""Attention and its gradient, by blocks of queries whose scores stay in the cache.

The gradient computes each block's probabilities again, so no score matrix is ever stored.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.pointers import F32, is_given, nothing
from blobgraph.backends.cpu.target import TILE_ROWS, WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, portion, share, stepping, task_count
from blobgraph.backends.cpu.vectors import (
    empty_sum,
    load_some,
    rounded,
    splat,
    store,
    total,
)
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import finds_patterns
from blobgraph.compiler.trace import Pattern, Trace, Value
from blobgraph.graph.spec import FLOAT32, Shape
from blobgraph.ops.attention import Attention, Gradient, Operand, find_attention
from blobgraph.ops.cpu.math.microkernel import Left, adding, cycles_to_multiply, multiply
from blobgraph.ops.cpu.math.packing import pack_panels, packed_size, padded_row, panels_at
from blobgraph.ops.cpu.math.products import block_size, multiply_strided
from blobgraph.ops.cpu.math.softmax import softmax_cycles, softmax_row
from blobgraph.ops.cpu.math.stacks import (
    NO_STACK,
    Matrices,
    Stack,
    Strided,
    read_matrices,
    rows_of,
    transposed,
    write_matrices,
)
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.sizes import largest, smallest

_SCORES_AT_ONCE = 16 * 1024
_LEAST_QUERIES = 8 * TILE_ROWS  # fewer would go through the keys and the values too often


class Sizes(NamedTuple):
    batch: int
    queries: int
    keys: int
    depth: int
    """The length of a query and of a key."""
    width: int
    """The length of a value."""
    at_once: int
    """The queries in a block."""


class Scale(NamedTuple):
    number: F32
    divides: int


class Inputs(NamedTuple):
    q: Stack
    k: Stack
    v: Stack
    mask: Stack
    """It is optional. Each of its rows is contiguous, or one number repeated."""
    scale: Scale


@inline
def _factor(scale: Scale) -> float:
    return 1 / scale.number[0] if scale.divides else scale.number[0]


@inline
def _multiply_by_packed(rows: int, columns: int, depth: int, a: Strided, b: F32, c: F32) -> None:
    panels = panels_at(b, depth, 0)
    multiply(rows, columns, depth, Left(*a), panels, c, padded_row(columns), adding(nothing()))


@inline
def _multiply_into(
    rows: int, columns: int, depth: int, a: Strided, b: Strided, c: Strided, adds: int, block: F32
) -> None:
    """`multiply_strided` for a result whose rows or whose columns are contiguous."""
    if c.column > 1:
        rows, columns, a, b, c = columns, rows, transposed(b), transposed(a), transposed(c)
    multiply_strided(rows, columns, depth, a, b, c.data, c.row, adds, block)


@routine
def _probabilities(x: Inputs, s: Sizes, n: int, top: int, count: int, keys: F32, p: F32) -> int:
    """Write p for `count` queries of matrix `n`, given its packed keys."""
    _multiply_by_packed(count, s.keys, s.depth, rows_of(x.q, n, top), keys, p)
    factor, mask = _factor(x.scale), rows_of(x.mask, n, top)
    for i in range(count):
        scores, terms = p + i * padded_row(s.keys), mask.data + i * mask.row
        same = splat(terms[0] if is_given(terms) else 0)
        for j in range(0, s.keys, WIDTH):
            term = load_some(terms + j, s.keys - j) if mask.column else same
            store(scores + j, load_some(scores + j, s.keys - j) * factor + term)
        softmax_row(scores, scores, s.keys)
    return 0


@kernel
def _attend(task: Task, x: Inputs, y: Stack, s: Sizes, parts: int, scratch: ThreadScratch) -> None:
    keys = scratch_of(scratch, task)
    p = Strided(keys + packed_size(s.depth, s.keys), padded_row(s.keys), 1)
    block = p.data + s.at_once * p.row
    first_piece, last_piece = share(task, s.batch * parts, 1)
    for piece in range(first_piece, last_piece):
        n, part = divmod(piece, parts)
        start, end = portion(part, parts, s.queries, TILE_ROWS)
        pack_panels(transposed(rows_of(x.k, n, 0)), s.depth, s.keys, keys)
        for top in stepping(start, end, s.at_once):
            count, values = min(s.at_once, end - top), rows_of(x.v, n, 0)
            _probabilities(x, s, n, top, count, keys, p.data)
            _multiply_into(count, s.width, s.keys, p, values, rows_of(y, n, top), 0, block)


@inline
def _through_softmax(p: F32, gradient: F32, keys: int, factor: float) -> None:
    """Turn a row of the probabilities' gradient into that of the scores before their scaling."""
    sums = empty_sum()
    for j in range(0, keys, WIDTH):
        sums += load_some(p + j, keys - j) * load_some(gradient + j, keys - j)
    mean = total(rounded(sums))
    for j in range(0, keys, WIDTH):
        centred = load_some(gradient + j, keys - j) - mean
        store(gradient + j, load_some(p + j, keys - j) * centred * factor)


@kernel
def _attend_back(
    task: Task,
    x: Inputs,
    dy: Stack,
    dq: Stack,
    dk: Stack,
    dv: Stack,
    s: Sizes,
    scratch: ThreadScratch,
) -> None:
    """Each result is optional. A task takes whole matrices, as all queries add to dk and dv."""
    keys, row = scratch_of(scratch, task), padded_row(s.keys)
    values = keys + packed_size(s.depth, s.keys)
    p = Strided(values + packed_size(s.width, s.keys), row, 1)
    ds, block = Strided(p.data + s.at_once * row, row, 1), p.data + 2 * s.at_once * row
    start, end = share(task, s.batch, 1)
    for n in range(start, end):
        k = rows_of(x.k, n, 0)
        pack_panels(transposed(k), s.depth, s.keys, keys)
        pack_panels(transposed(rows_of(x.v, n, 0)), s.width, s.keys, values)
        for top in stepping(0, s.queries, s.at_once):
            count, gradient = min(s.at_once, s.queries - top), rows_of(dy, n, top)
            _probabilities(x, s, n, top, count, keys, p.data)
            if is_given(dv.first.data):
                target = rows_of(dv, n, 0)
                _multiply_into(s.keys, s.width, count, transposed(p), gradient, target, top, block)
            _multiply_by_packed(count, s.keys, s.width, gradient, values, ds.data)
            for i in range(count):
                _through_softmax(p.data + i * row, ds.data + i * row, s.keys, _factor(x.scale))
            if is_given(dq.first.data):
                _multiply_into(count, s.depth, s.keys, ds, k, rows_of(dq, n, top), 0, block)
            if is_given(dk.first.data):
                q, target = rows_of(x.q, n, top), rows_of(dk, n, 0)
                _multiply_into(s.keys, s.depth, count, transposed(ds), q, target, top, block)


def _read(b: Builder, operand: Operand) -> Matrices:
    return read_matrices(b, operand.value, operand.value.shape).transposed(operand.is_transposed)


def _write(b: Builder, operand: Operand) -> Matrices:
    return write_matrices(b, operand.value, operand.value.shape).transposed(operand.is_transposed)


def _read_mask(b: Builder, value: Value, shape: Shape) -> Matrices:
    shape = (1,) * (2 - len(shape)) + shape
    mask = read_matrices(b, value, shape)
    return mask if mask.strides[-1] in (0, 1) else Matrices.dense(b.read(value), shape)


def _inputs(b: Builder, attention: Attention) -> tuple[tuple[Any, ...], Sizes]:
    """The argument for `Inputs`, and the sizes."""
    q, k, v = (_read(b, operand) for operand in (attention.q, attention.k, attention.v))
    batch, scale = attention.y.shape[:-2], attention.scale
    mask = _read_mask(b, *attention.mask).argument(b, batch) if attention.mask else NO_STACK
    number = b.read(scale) if isinstance(scale, Value) else b.table(np.array([scale], FLOAT32))
    (queries, depth), (keys, width) = q.shape[-2:], v.shape[-2:]
    blocks = ceil_div(queries, largest(_LEAST_QUERIES, _SCORES_AT_ONCE // keys))
    at_once = smallest(queries, ceil_div(queries, blocks * TILE_ROWS) * TILE_ROWS)
    inputs = *(x.argument(b, batch) for x in (q, k, v)), mask, (number, attention.divides)
    return inputs, Sizes(math.prod(batch), queries, keys, depth, width, at_once)


def _cycles(s: Sizes) -> float:
    products = cycles_to_multiply(s.queries + TILE_ROWS, s.keys, s.depth + s.width)
    return s.batch * (products + softmax_cycles(s.queries, s.keys))


def _scratch_size(s: Sizes, *packed_depths: int) -> int:
    """Room for `_multiply_into`, and for a packed operand and a block of scores per depth."""
    scores, longest = s.at_once * padded_row(s.keys), largest(s.keys, s.at_once)
    own = sum(packed_size(depth, s.keys) + scores for depth in packed_depths)
    return own + block_size(longest, largest(longest, s.depth, s.width))


def _lower(attention: Attention, b: Builder) -> None:
    inputs, s = _inputs(b, attention)
    y = _write(b, Operand(attention.y)).argument(b, attention.y.shape[:-2])
    strips = ceil_div(s.queries, _LEAST_QUERIES)
    tasks = task_count(_cycles(s), s.batch * strips)
    scratch = thread_scratch(b, _scratch_size(s, s.depth))
    b.launch(_attend, tasks, inputs, y, s, ceil_div(tasks, s.batch), scratch)


def _lower_gradient(attention: Attention, gradient: Gradient, b: Builder) -> None:
    (inputs, s), batch = _inputs(b, attention), attention.y.shape[:-2]
    dy = _read(b, gradient.dy).argument(b, batch)
    wanted = gradient.dq, gradient.dk, gradient.dv
    results = [_write(b, x).argument(b, batch) if x else NO_STACK for x in wanted]
    scratch = thread_scratch(b, _scratch_size(s, s.depth, s.width))
    b.launch(_attend_back, task_count(2 * _cycles(s), s.batch), inputs, dy, *results, s, scratch)


@finds_patterns("cpu")
def _patterns(trace: Trace) -> Iterator[Pattern]:
    for attention, gradient in find_attention(trace, HOST):
        *scoring, last = attention.nodes
        yield Pattern("attention", last, attention.nodes, partial(_lower, attention))
        if gradient:
            lower = partial(_lower_gradient, attention, gradient)
            nodes = [*scoring, *gradient.nodes]
            yield Pattern("attention_gradient", gradient.nodes[0], nodes, lower)
