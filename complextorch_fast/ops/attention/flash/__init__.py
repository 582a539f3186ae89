"""The Triton kernels of the phase and magnitude softmaxes. Import them lazily: they need Triton."""
