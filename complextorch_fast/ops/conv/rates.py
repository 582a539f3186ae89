"""Nanoseconds for each count in ``costs.py``: least-squares fits to timings of random layers on two cores."""

Rates = dict[str, tuple[float, ...]]

FORWARD: Rates = {
    "block": (3.8e5, 0.0049, 0.023, 0.1, 0.65, 2.5, 0.35),
    "gauss": (5.8e5, 0.032, 0, 0.84, 0.98, 1.9, 0.35),
    "depthwise": (4.3e5, 0.021, 0.06, 0.61, 0.58, 0.11, 0, 0, 0.071),
    "unfold": (2.1e5, 0.061, 0.9, 0.23, 0, 0.4, 0, 2400),
    "fft": (5.9e5, 0.2, 0.51, 0.63, 0.013, 0.74),
    "winograd": (3.4e5, 5.9e4, 0.18, 0.045, 0.038, 0.36, 2.0, 0),
}
BACKWARD: Rates = {
    "block": (8.1e5, 0.015, 0.055, 0.54, 1.5, 7.8, 0.72),
    "gauss": (1.6e6, 0.075, 0.011, 2.1, 0.61, 4.3, 1.1),
    "depthwise": (1.1e6, 0.067, 0.11, 1.9, 0.66, 0.34, 0.99, 22, 1.8),
    "unfold": (4.9e5, 0.11, 2.9, 0.59, 0, 0.62, 0, 1.8e4),
    "fft": (1.2e6, 0.33, 1.0, 1.1, 0.068, 1.2),
    "winograd": (5.5e5, 1.6e5, 0.54, 0.092, 0.084, 0, 4.9, 0.014),
}
"""These two are from an AMD EPYC with AVX2, and serve wherever BLAS and oneDNN run at one speed."""

NARROW_BLAS: Rates = {
    "block": (1e6, 0.002, 0.047, 0.9, 2.0, 13, 1),
    "gauss": (1.3e6, 0.013, 0.027, 3.5, 1.6, 9, 2),
    "depthwise": (1.2e6, 0.083, 0.117, 1.7, 2.2, 1, 1, 10, 1),
    "unfold": (1e6, 0.082, 3.3, 0.7, 0.5, 3.2, 0.8, 8e3),
    "fft": (1.3e6, 3.2, 0.9, 0, 0.09, 0),
    "winograd": (8e5, 3.5e5, 1.2, 0.06, 0.09, 0.7, 6.5, 0.04),
}
"""For both passes, from an AMD EPYC with AVX-512. Winograd's and the 3-D depthwise rates are estimates."""
