"""An orthonormal basis that grows by block Gram-Schmidt with reorthogonalization."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lsa.linalg.aligned_arrays import allocate_aligned, split_range
from lsa.linalg.basis_storage import BasisPartition
from lsa.runtime.threads import ForkJoinPool

PARTITION_LENGTH = 8192  # Coordinates per partition: one block stays in cache between products.
_MIN_LENGTH_PER_THREAD = 1024
_MAX_NORM_REDUCTION = 8  # A block whose norm fell by more than this is reorthogonalized.


class OrthonormalBasis:
    """`count` orthonormal vectors of length `size`; the last `width` are the columns of `block`.

    The vectors are partitioned by coordinate, and threads process different partitions.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        width: int,
        dtype: Any,
        rng: np.random.Generator,
        pool: ForkJoinPool,
        partition_class: type[BasisPartition],
    ) -> None:
        self.size, self.capacity = shape
        self.width, self.dtype, self.count = width, np.dtype(dtype), 0
        self.block = allocate_aligned(self.size, width, dtype)
        self._rng, self._pool = rng, pool
        jobs = max(1, min(pool.jobs, self.size // _MIN_LENGTH_PER_THREAD))
        ranges = split_range(self.size, jobs * math.ceil(self.size / (PARTITION_LENGTH * jobs)))
        self._partitions = [
            (partition_class(self.capacity, rows.stop - rows.start, self.size, dtype), rows)
            for rows in ranges
        ]

    def draw_random_block(self, norm: float = 1.0) -> np.ndarray:
        """Return a (size, width) array of uniform random columns, each of about this norm."""
        block = self._rng.random((self.size, self.width), np.float32)
        block -= 0.5
        block *= norm * math.sqrt(12 / self.size)
        return block

    def append_block(
        self, block: np.ndarray, start: int, *, reorthogonalize: bool, noise: float, gain: float = 1
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Orthonormalize `gain * block` against the vectors from index `start`, and append it.

        With `reorthogonalize`, a second pass covers the whole basis. Return the block's
        coefficients on the vectors from `start`, its coefficients on the appended vectors, and the
        largest inner product in the second pass (the loss of orthogonality). Directions with a
        norm below `noise` are replaced by random vectors, with coefficients of zero.
        """
        count, end = self.count, self.count + self.width

        def write_block(partition: BasisPartition, rows: slice) -> np.ndarray:
            partition.write_vectors(count, block[rows], gain)
            return partition.compute_inner_products(start, count, end)

        products = self._sum_partitions(write_block)
        projections, orthogonality_loss = products[:, : -self.width], 0.0
        if reorthogonalize and count:
            products = self._subtract_projections(projections)
            projections = projections + products[:, start:count]
            orthogonality_loss = float(np.abs(products[:, :count]).max())
        coupling = np.eye(self.width)
        while True:
            factor, is_accurate = self._orthonormalize_block(products)
            coupling = factor @ coupling
            if not self._replace_null_vectors(coupling, noise) and is_accurate:
                self.count = end
                return projections.T, coupling, orthogonality_loss
            products = self._sum_partitions(lambda p, _: p.compute_inner_products(0, count, end))

    def _subtract_projections(self, projections: np.ndarray) -> np.ndarray:
        """Subtract them from the new block, and return its inner products with every vector."""
        end = self.count + self.width
        coefficients = np.hstack([-projections, np.eye(self.width)]).astype(self.dtype)

        def update_block(partition: BasisPartition, rows: slice) -> np.ndarray:
            partition.update_last_block(coefficients, end)
            return partition.compute_inner_products(0, self.count, end)

        return self._sum_partitions(update_block)

    def _orthonormalize_block(self, products: np.ndarray) -> tuple[np.ndarray, bool]:
        """Orthonormalize the new block by an eigendecomposition of its Gram matrix (SVQB).

        `products` holds its inner products with the preceding vectors and then with itself.
        Return the factor R of block = QR, and whether cancellation left Q accurate.
        """
        projections, gram = products[:, : -self.width], products[:, -self.width :]
        eigenvalues, eigenvectors = np.linalg.eigh(gram - projections @ projections.T)
        limits, initial = np.finfo(self.dtype), max(gram.diagonal().max(), eigenvalues[-1])
        floor = max(initial * float(limits.eps), float(limits.tiny))
        norms = np.sqrt(np.maximum(eigenvalues, floor))[:, None]
        whitening = eigenvectors.T / norms
        coefficients = np.hstack([-whitening @ projections, whitening]).astype(self.dtype)

        def update_block(partition: BasisPartition, rows: slice) -> None:
            partition.update_last_block(coefficients, self.count + self.width, self.block[rows])

        self._map_partitions(update_block)
        return norms * eigenvectors.T, eigenvalues[0] > max(floor, initial / _MAX_NORM_REDUCTION**2)

    def _replace_null_vectors(self, coupling: np.ndarray, noise: float) -> bool:
        """Randomize new vectors that are only rounding error, and zero their rows of `coupling`."""
        threshold = max(noise, 2 * math.sqrt(np.finfo(self.dtype).tiny))
        norms = np.linalg.norm(coupling, axis=1)
        is_null = (norms <= threshold) & (norms > 0)  # A zero row was replaced already.
        if is_null.any():
            coupling[is_null] = 0
            np.copyto(self.block, self.draw_random_block(), where=is_null)
            self._map_partitions(lambda p, rows: p.write_vectors(self.count, self.block[rows]))
        return bool(is_null.any())

    def compress(self, coefficients: np.ndarray, start: int = 0) -> None:
        """Replace the vectors Q from index `start` by Q·coefficients, followed by `block`."""
        count, coefficients = coefficients.shape[1], np.ascontiguousarray(coefficients, self.dtype)

        def compress_partition(partition: BasisPartition, rows: slice) -> None:
            columns = np.empty((rows.stop - rows.start, count), self.dtype)
            partition.combine_vectors(start, coefficients, columns)
            partition.write_vectors(start, columns)
            partition.write_vectors(start + count, self.block[rows])

        self._map_partitions(compress_partition)
        self.count = start + count + self.width

    def extract_vectors(self, coefficients: np.ndarray, dtype: Any) -> np.ndarray:
        """Return Q·coefficients, and free each partition once it is read. This ends the basis."""
        vectors = np.empty((self.size, coefficients.shape[1]), dtype)
        coefficients = np.ascontiguousarray(coefficients, self.dtype)
        partitions, self._partitions = dict(enumerate(self._partitions)), []

        def extract_partition(index: int) -> None:
            partition, rows = partitions.pop(index)
            partition.combine_vectors(0, coefficients, vectors[rows])

        self._pool.map(extract_partition, range(len(partitions)))
        return vectors

    def _map_partitions(self, function: Callable[[BasisPartition, slice], None]) -> None:
        self._pool.map(lambda pair: function(*pair), self._partitions)

    def _sum_partitions(self, function: Callable[[BasisPartition, slice], Any]) -> np.ndarray:
        # In reverse, so that the update that follows starts with the partitions still in cache.
        terms = self._pool.map(lambda pair: function(*pair), self._partitions[::-1])
        return np.array(terms, np.float64).sum(axis=0)
