"""A fitted one-class SVM as NumPy arrays, and its scoring. This module does not use Spark."""

from dataclasses import dataclass

import numpy as np

from sparkimb.numerics.distance import compute_squared_norms

#: A block with this many kernel values fits in a core's private cache.
_BLOCK_VALUES = 1 << 16
#: Smaller exponents produce subnormal numbers, which are slow and negligible.
_MIN_EXPONENT = -300.0


@dataclass
class RbfScorer:
    """Computes the sum of weight * exp(-gamma |row - center|^2) over support vectors or landmarks.

    The field names are keys in saved models.
    """

    centres: np.ndarray
    weights: np.ndarray
    gamma: float

    def score(self, features: np.ndarray) -> np.ndarray:
        """Return the negated sum, which is near 0 for a row that is far from every center."""
        # Two extra columns fold both squared norms into the product.
        ones = np.ones(len(self.centres))
        center_matrix = self.gamma * np.vstack(
            [2 * self.centres.T, -compute_squared_norms(self.centres), -ones]
        )
        row_matrix = np.column_stack(
            [features, np.ones(len(features)), compute_squared_norms(features)]
        )
        sums, chunk_size = np.empty(len(features)), max(64, _BLOCK_VALUES // len(ones))
        for start in range(0, len(features), chunk_size):
            block = row_matrix[start : start + chunk_size] @ center_matrix
            if not block.min() >= _MIN_EXPONENT:
                np.fmax(block, _MIN_EXPONENT, out=block)
            sums[start : start + chunk_size] = np.exp(block, out=block) @ self.weights
        # Round, because the last digits of a product depend on the row's index in its batch.
        return -sums.astype(np.float32).astype(float)
