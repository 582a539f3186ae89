// How threads are laid over a contiguous (outer, length, inner) tensor, whose lines run along `length`.
//
// A tile is `depth` threads along a line by `width` threads across `inner`. Each thread moves pairs of elements:
// of one line when inner is 1 ("rows"), else of two neighbouring lines ("columns"). One step of a tile, a chunk,
// covers kPairs pairs a thread.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>

#include "common/access.cuh"
#include "common/launch.cuh"

namespace ctf::softmax_kernels {

constexpr int kPairs = 4;
constexpr int kUsualBlockSize = 256;

struct Tiling {
  int64_t length, inner;
  int64_t tiles, tiles_across;
  int64_t chunks;  // With one, the lines stay in registers and are read once.
  int splits;      // Blocks that share the chunks of one tile.
  int width, log_width, depth, tiles_per_block;
  bool adjacent;  // A pair is one 16-byte access. Else its elements lie a warp's access apart.
  int gap;        // From a pair's first element to its second.
  int step;       // From one of a thread's pairs to its next, along the line,
  int64_t stride;  // and in memory.

  __host__ __device__ bool rows() const { return inner == 1; }
  __host__ __device__ int threads() const { return width * depth; }
  __device__ int lane() const { return threadIdx.x & (width - 1); }  // This thread's rank across its tile.
};

inline int power_of_two_from(int64_t count, int most) {
  int power = 1;
  while (power < count && power < most) power *= 2;
  return power;
}

inline Tiling plan_tiling(int64_t outer, int64_t length, int64_t inner, bool pointers_aligned, int most_threads) {
  Tiling tiling = {length, inner};
  tiling.adjacent = pointers_aligned && (tiling.rows() ? length : inner) % 2 == 0;
  const int64_t wanted_depth = ceil_div(length, tiling.rows() ? 2 * kPairs : kPairs);
  const int widest = power_of_two_from(ceil_div(inner, 2), kWarpSize);

  // Narrowing a tile lets it hold longer lines, down to 64 contiguous bytes.
  int width = widest;
  while (width > 8 && width * wanted_depth > kUsualBlockSize) width /= 2;
  while (width > 4 && width * wanted_depth > most_threads) width /= 2;
  int threads;
  if (width * wanted_depth > most_threads) {
    width = std::min(widest, 8);
    threads = kUsualBlockSize;
  } else if (width * wanted_depth > kWarpSize) {
    threads = ceil_div(width * wanted_depth, kWarpSize) * kWarpSize;
  } else {
    // Two threads cover a whole 32-byte sector of a row in each access.
    threads = width * power_of_two_from(std::max<int64_t>(wanted_depth, width == 1 && length > 2 ? 2 : 1), kWarpSize);
  }

  tiling.width = width;
  tiling.log_width = std::ilogb(width);
  tiling.depth = threads / width;
  tiling.gap = tiling.adjacent ? 1 : tiling.rows() ? tiling.depth : width;
  tiling.step = tiling.rows() ? 2 * tiling.depth : tiling.depth;
  tiling.stride = tiling.step * inner;
  tiling.tiles_per_block = std::max(kUsualBlockSize / threads, 1);
  tiling.tiles_across = ceil_div(inner, 2 * width);
  tiling.tiles = outer * tiling.tiles_across;
  tiling.chunks = ceil_div(wanted_depth, tiling.depth);
  tiling.splits = 1;
  if (tiling.chunks > 1) {
    const int64_t blocks_to_fill_the_card = 4 * multiprocessor_count();
    tiling.splits = std::clamp<int64_t>(blocks_to_fill_the_card / tiling.tiles, 1, tiling.chunks);
  }
  return tiling;
}

// The GPU divides 64-bit integers in a long subroutine, and they nearly always fit in 32 bits.
__device__ __forceinline__ int64_t quotient(int64_t a, int64_t b) {
  return ((a | b) >> 32) == 0 ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : a / b;
}

template <class T>
struct Pair {
  T at[2];
};

// Where a thread's pairs of one chunk lie.
struct Span {
  const Tiling& tiling;
  int64_t offset, position;  // Of its first element: in the tensor, and along its line.
  int room[2];               // How far each side of a pair can go along its line.

  __device__ __forceinline__ bool inside(int pair, int side) const { return pair * tiling.step < room[side]; }

  // Elements outside the tensor read as 0.
  template <class T>
  __device__ __forceinline__ void read(const T* data, Pack<T, 2> (&pairs)[kPairs]) const {
    data += offset;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) pairs[pair] = {};
    if (tiling.adjacent) {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        if (inside(pair, 0)) pairs[pair] = load<2>(data + pair * tiling.stride);
      }
    } else {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        if (inside(pair, 0)) pairs[pair][0] = data[pair * tiling.stride];
        if (inside(pair, 1)) pairs[pair][1] = data[pair * tiling.stride + tiling.gap];
      }
    }
  }

  template <class T>
  __device__ __forceinline__ void write(T* data, const Pack<T, 2> (&pairs)[kPairs]) const {
    data += offset;
    if (tiling.adjacent) {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        if (inside(pair, 0)) store_global(data + pair * tiling.stride, pairs[pair]);
      }
    } else {
#pragma unroll
      for (int pair = 0; pair < kPairs; ++pair) {
        if (inside(pair, 0)) data[pair * tiling.stride] = pairs[pair][0];
        if (inside(pair, 1)) data[pair * tiling.stride + tiling.gap] = pairs[pair][1];
      }
    }
  }
};

// One thread's place in its tile. The block is (threads of a tile, tiles).
struct Cursor {
  const Tiling& tiling;
  int level;       // Its rank along the line.
  int start;       // The position of its first element.
  int64_t line;    // That element's line, counted over (outer, inner).
  int64_t origin;  // The offset at which that line starts.
  bool live[2];    // Whether each side of its pairs has a line in the tensor.

  __device__ __forceinline__ explicit Cursor(const Tiling& tiling) : tiling(tiling) {
    const int64_t tile = int64_t{blockIdx.x} * tiling.tiles_per_block + threadIdx.y;
    const int spacing = tiling.adjacent ? 2 : 1;
    level = threadIdx.x >> tiling.log_width;
    live[0] = live[1] = tile < tiling.tiles;
    if (tiling.rows()) {
      start = level * spacing;
      line = tile;
      origin = tile * tiling.length;
      return;
    }
    const int64_t outer = quotient(tile, tiling.tiles_across);
    const int64_t column = (tile - outer * tiling.tiles_across) * 2 * tiling.width + tiling.lane() * spacing;
    start = level;
    line = outer * tiling.inner + column;
    origin = outer * tiling.length * tiling.inner + column;
    live[0] &= column < tiling.inner;
    live[1] &= column + tiling.gap < tiling.inner;
  }

  __device__ __forceinline__ Span span(int64_t chunk) const {
    const int64_t position = chunk * kPairs * tiling.step + start;
    const int room = min(tiling.length - position, int64_t{INT_MAX});
    const int second_room = tiling.rows() ? room - tiling.gap : room;
    return {tiling, origin + position * tiling.inner, position, {live[0] ? room : 0, live[1] ? second_room : 0}};
  }
};

}  // namespace ctf::softmax_kernels
