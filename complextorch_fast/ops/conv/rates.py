"""Nanoseconds for each count in ``costs.py``: least-squares fits to timings of random layers on two cores."""

WIDE_BLAS: dict[str, tuple[float, ...]] = {
    "block": (1.2e6, 0.017, 0.081, 0.67, 2.5, 10, 1.3),
    "gauss": (2.1e6, 0.093, 0.02, 3.2, 1.7, 8.7, 1.3),
    "depthwise": (1.8e6, 0.11, 0.18, 1.6, 1.6, 0.33, 1.0, 22, 1.8),
    "unfold": (9.5e5, 0.15, 3.5, 0.62, 0.28, 1.3, 0, 2.1e4),
    "fft": (1.5e6, 0.99, 1.4, 1.3, 0.09, 1.6),
    "winograd": (6e5, 3.5e5, 0.87, 0.1, 0.11, 1.1, 6.5, 0.051),
}
"""From an AMD EPYC with AVX2. It serves wherever BLAS and oneDNN run at one speed."""

NARROW_BLAS: dict[str, tuple[float, ...]] = {
    "block": (1e6, 0.002, 0.047, 0.9, 2.0, 13, 1),
    "gauss": (1.3e6, 0.013, 0.027, 3.5, 1.6, 9, 2),
    "depthwise": (1.2e6, 0.083, 0.117, 1.7, 2.2, 1, 1, 10, 1),
    "unfold": (1e6, 0.082, 3.3, 0.7, 0.5, 3.2, 0.8, 8e3),
    "fft": (1.3e6, 3.2, 0.9, 0, 0.09, 0),
    "winograd": (8e5, 3.5e5, 1.2, 0.06, 0.09, 0.7, 6.5, 0.04),
}
"""From an AMD EPYC with AVX-512. The rates of Winograd and of strided 3-D depthwise layers are estimates."""
