"""One benchmark runner for the CPU and the GPU: ``python -m benchmarks --help``."""
