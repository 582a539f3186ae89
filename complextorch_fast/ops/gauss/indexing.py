"""Index arithmetic that the kernels share.

Sizes and strides travel in tuples, whose elements Triton would specialise on (1, multiples of 16), compiling
anew for each geometry. ``opaque`` hides them from that, and ``reveal`` undoes it inside the kernel.
"""

import triton
import triton.language as tl


def opaque(*values: int) -> tuple[int, ...]:
    return tuple([4 * value + 3 for value in values])


@triton.jit
def reveal(value: tl.tensor) -> tl.tensor:
    return value >> 2


@triton.jit
def reveal_all(values: tl.tuple) -> tl.tuple:
    return reveal(values[0]), reveal(values[1]), reveal(values[2]), reveal(values[3])


@triton.jit
def unravel(index: tl.tensor, sizes: tl.tuple) -> tl.tuple:
    """The four coordinates of a flat index. The first size is not read."""
    _, size1, size2, size3 = reveal_all(sizes)
    upper3 = index // size3
    upper2 = upper3 // size2
    upper1 = upper2 // size1
    return upper1, upper2 - upper1 * size1, upper3 - upper2 * size2, index - upper3 * size3


@triton.jit
def ravel(at: tl.tuple, strides: tl.tuple, TYPE: tl.constexpr) -> tl.tensor:
    offset = at[0].to(TYPE) * reveal(strides[0])
    for axis in tl.static_range(1, 4):
        offset += at[axis].to(TYPE) * reveal(strides[axis])
    return offset


@triton.jit
def rows_fastest(tile: tl.tensor) -> tl.tensor:
    """A tile flattened column by column, so that neighbouring threads take neighbouring rows."""
    return tl.reshape(tl.trans(tile), (tile.shape[0] * tile.shape[1],))


@triton.jit
def parts_of(words: tl.tensor) -> tl.tuple:
    """Complex numbers are loaded and stored as int64, one access each whatever the strides."""
    return words.to(tl.int32).to(tl.float32, bitcast=True), (words >> 32).to(tl.int32).to(
        tl.float32, bitcast=True
    )


@triton.jit
def words_of(real: tl.tensor, imag: tl.tensor) -> tl.tensor:
    return real.to(tl.uint32, bitcast=True).to(tl.int64) | imag.to(tl.int32, bitcast=True).to(tl.int64) << 32
