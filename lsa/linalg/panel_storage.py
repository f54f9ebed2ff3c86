"""Pre-packed storage for large float32 Lanczos bases, with its own matrix-product kernels.

BLAS packs both operands before a product, which for a block of sixteen vectors takes as long as
the arithmetic. Here the vectors are stored packed.
"""

import math
from typing import Any

import numpy as np

from lsa.jit import compile_kernel
from lsa.jit.primitives import (
    add_scaled,
    load_scalar,
    load_vector,
    make_zeros,
    prefetch,
    store_vector,
)
from lsa.linalg.aligned_arrays import (
    PANEL_WIDTH,
    allocate_aligned_zeros,
    copy_columns,
)
from lsa.linalg.basis_storage import BasisPartition, allocate_pages

_TILE_SIZE = 4  # Accumulators per register tile.
_STRIP_ROWS = 128  # Rows of a panel that stay in the first-level cache.
_EPSILON = float(np.finfo(np.float32).eps)
_MAX_MINOR_DENSITY = 1 / 3  # Of the mean squared entry of a unit vector.
_MAX_MINOR_COEFFICIENT = 32 * _EPSILON


class PanelPartition(BasisPartition):
    """Vectors stored as panel columns. Every vector index is a multiple of `PANEL_WIDTH`.

    Orthogonality is lost along converged Ritz vectors, which on text are concentrated in the
    frequent terms. Subtracting a small loss in those coordinates removes most of it, so a panel is
    skipped in a partition where it is minor: its entries are small. The next reorthogonalization
    measures the remainder, and subtracts it everywhere once it exceeds `_MAX_MINOR_COEFFICIENT`.
    """

    def __init__(self, capacity: int, length: int, size: int, dtype: Any) -> None:
        self._length = length
        self._is_minor = np.zeros(capacity // PANEL_WIDTH, bool)
        self._max_minor_norm = _MAX_MINOR_DENSITY * PANEL_WIDTH * length / size  # Squared.
        self._panels = allocate_pages(
            (capacity // PANEL_WIDTH, length + -length % _TILE_SIZE, PANEL_WIDTH), dtype
        )

    def _get_panels(self, start: int, end: int) -> np.ndarray:
        return self._panels[start // PANEL_WIDTH : end // PANEL_WIDTH]

    def write_vectors(self, start: int, columns: np.ndarray, gain: float = 1.0) -> None:
        for offset in range(0, columns.shape[1], PANEL_WIDTH):
            index = (start + offset) // PANEL_WIDTH
            panel, self._is_minor[index] = self._panels[index, : self._length], False
            source = columns[:, offset : offset + PANEL_WIDTH]
            if not source.flags.c_contiguous and source.dtype == panel.dtype:
                copy_columns(source, panel)
                source = panel
            np.multiply(source, gain, out=panel, casting="same_kind")

    def compute_inner_products(self, first: int, start: int, end: int) -> np.ndarray:
        out = np.zeros((end - first, end - start), self._panels.dtype)
        _accumulate_inner_products(self._get_panels(first, end), self._get_panels(start, end), out)
        return out.T

    def update_last_block(self, coefficients: np.ndarray, end: int, out: Any = None) -> None:
        width, start = len(coefficients), end - coefficients.shape[1]
        panels, block = self._get_panels(start, end), self._get_panels(end - width, end)
        if out is None:
            _combine_panels(panels, coefficients.T, np.zeros(len(panels)), block, block[0, :0])
            return
        is_minor = self._is_minor[start // PANEL_WIDTH : end // PANEL_WIDTH]
        _combine_panels(panels, coefficients.T, _MAX_MINOR_COEFFICIENT * is_minor, block, out)
        is_minor[-len(block) :] = [np.vdot(panel, panel) < self._max_minor_norm for panel in block]

    def combine_vectors(self, start: int, coefficients: np.ndarray, out: np.ndarray) -> None:
        panels = self._get_panels(start, start + len(coefficients))
        # A Ritz vector that converged early has only rounding error on the later panels.
        _combine_panels(panels, coefficients, np.full(len(panels), _EPSILON), panels[:0], out)


def _combine_panels(
    panels: np.ndarray,
    coefficients: np.ndarray,
    thresholds: np.ndarray,
    out_panels: np.ndarray,
    out_rows: np.ndarray,
) -> None:
    """Write panels·coefficients to both outputs. Either may be empty, and `out_panels` may alias.

    A 16 × 16 block of coefficients is skipped if none exceeds the threshold of its panel.
    """
    vector_count, width = coefficients.shape
    target_count = math.ceil(width / PANEL_WIDTH)
    weights = allocate_aligned_zeros(vector_count, target_count * PANEL_WIDTH, panels.dtype)
    weights[:, :width] = coefficients
    blocks = np.empty((len(panels) * target_count, 2), np.int64)
    blocks = blocks[: _list_blocks(weights, thresholds, blocks)]
    sums = allocate_aligned_zeros(target_count * _STRIP_ROWS, PANEL_WIDTH, panels.dtype)
    _multiply_blocks(panels, weights, blocks, sums, out_panels, out_rows)


@compile_kernel
def _accumulate_inner_products(panels: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """Add panelsᵀ·targets to `out`."""
    size, width = panels.shape[1] * PANEL_WIDTH, out.shape[1]
    for first in range(0, size, _STRIP_ROWS * PANEL_WIDTH):
        last = min(first + _STRIP_ROWS * PANEL_WIDTH, size)
        for panel in range(len(panels)):
            next_strip = (panel + 1) * size + first if panel + 1 < len(panels) else last
            for target in range(len(targets)):
                for column in range(0, PANEL_WIDTH, _TILE_SIZE):
                    a, b, c, d = make_zeros(out), make_zeros(out), make_zeros(out), make_zeros(out)
                    prefetch_offset = next_strip + column * _STRIP_ROWS
                    for row in range(first, last, PANEL_WIDTH):
                        prefetch(panels, prefetch_offset)
                        prefetch_offset += _TILE_SIZE
                        vector, offset = (
                            load_vector(targets, target * size + row),
                            panel * size + row + column,
                        )
                        a = add_scaled(a, load_scalar(panels, offset), vector)
                        b = add_scaled(b, load_scalar(panels, offset + 1), vector)
                        c = add_scaled(c, load_scalar(panels, offset + 2), vector)
                        d = add_scaled(d, load_scalar(panels, offset + 3), vector)
                    offset = (panel * PANEL_WIDTH + column) * width + target * PANEL_WIDTH
                    for partial_sum in (a, b, c, d):
                        store_vector(
                            out, offset, add_scaled(load_vector(out, offset), 1, partial_sum)
                        )
                        offset += width


@compile_kernel
def _list_blocks(weights: np.ndarray, thresholds: np.ndarray, blocks: np.ndarray) -> int:
    """Write (panel, target) for each block that exceeds its threshold, and return the count."""
    count = 0
    for panel in range(len(thresholds)):
        for target in range(weights.shape[1] // PANEL_WIDTH):
            excess_count = 0
            for row in range(panel * PANEL_WIDTH, (panel + 1) * PANEL_WIDTH):
                for lane in range(PANEL_WIDTH):
                    weight = load_scalar(
                        weights, row * weights.shape[1] + target * PANEL_WIDTH + lane
                    )
                    excess_count += abs(weight) > thresholds[panel]
            if excess_count:
                blocks[count, 0], blocks[count, 1] = panel, target
                count += 1
    return count


@compile_kernel
def _multiply_blocks(
    panels: np.ndarray,
    weights: np.ndarray,
    blocks: np.ndarray,
    sums: np.ndarray,
    out_panels: np.ndarray,
    out_rows: np.ndarray,
) -> None:
    """Multiply `panels` by the listed `blocks` of `weights`. `sums` is zeroed scratch."""
    length, width = panels.shape[1], weights.shape[1]
    for first in range(0, length, _STRIP_ROWS):
        row_count = min(_STRIP_ROWS, length - first)
        for index in range(len(blocks)):
            panel, target = blocks[index, 0], blocks[index, 1]
            next_row = blocks[0, 0] * length + first + _STRIP_ROWS
            if index + 1 < len(blocks):
                next_row = blocks[index + 1, 0] * length + first
            corner = (panel * width + target) * PANEL_WIDTH
            for row in range(0, row_count, _TILE_SIZE):
                for line in range(_TILE_SIZE):
                    prefetch(panels, (next_row + row + line) * PANEL_WIDTH)
                source = (panel * length + first + row) * PANEL_WIDTH
                tile = (target * _STRIP_ROWS + row) * PANEL_WIDTH
                _accumulate_tile(panels, source, weights, corner, sums, tile)
        _flush_sums(sums, first, row_count, out_panels, out_rows)


def _accumulate_tile(
    panels: np.ndarray, source: int, weights: np.ndarray, corner: int, sums: np.ndarray, tile: int
) -> None:
    """Add four panel rows times a block of `weights` to `sums`. The integers are flat offsets."""
    a, b = load_vector(sums, tile), load_vector(sums, tile + PANEL_WIDTH)
    c, d = load_vector(sums, tile + 2 * PANEL_WIDTH), load_vector(sums, tile + 3 * PANEL_WIDTH)
    for lane in range(PANEL_WIDTH):
        vector = load_vector(weights, corner + lane * weights.shape[1])
        a = add_scaled(a, load_scalar(panels, source + lane), vector)
        b = add_scaled(b, load_scalar(panels, source + lane + PANEL_WIDTH), vector)
        c = add_scaled(c, load_scalar(panels, source + lane + 2 * PANEL_WIDTH), vector)
        d = add_scaled(d, load_scalar(panels, source + lane + 3 * PANEL_WIDTH), vector)
    for total in (a, b, c, d):
        store_vector(sums, tile, total)
        tile += PANEL_WIDTH


def _flush_sums(
    sums: np.ndarray, first: int, row_count: int, out_panels: np.ndarray, out_rows: np.ndarray
) -> None:
    """Move a strip of `sums` to the outputs' rows from `first`, and zero it."""
    length, width = out_panels.shape[1], out_rows.shape[1]
    for target in range(len(sums) // _STRIP_ROWS):
        column = target * PANEL_WIDTH
        for row in range(first, first + row_count):
            offset = (target * _STRIP_ROWS + row - first) * PANEL_WIDTH
            vector = load_vector(sums, offset)
            if len(out_panels):
                store_vector(out_panels, (target * length + row) * PANEL_WIDTH, vector)
            if row < len(out_rows) and column + PANEL_WIDTH <= width:
                prefetch(out_rows, (row + _STRIP_ROWS) * width + column)
                store_vector(out_rows, row * width + column, vector)
            elif row < len(out_rows):
                for lane in range(width - column):
                    out_rows[row, column + lane] = load_scalar(sums, offset + lane)
            store_vector(sums, offset, make_zeros(sums))
