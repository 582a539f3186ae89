"""The Triton implicit-GEMM Gauss kernels, which serve matrix products and convolutions of every rank.

Each operand is first packed into three real planes, with its padding, conjugate and precision settled.
The product is then three plain GEMM loops over gathered rows, with two accumulators:

    shared = (ar + ai) br        real = shared + ai (-br - bi)        imag = shared + ar (bi - br)

Import ``launch`` only once the kernel path is chosen: it imports Triton.
"""
