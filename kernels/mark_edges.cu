// mark_edges.cu: finds the grid edges that may merge two regions, and whose squared weight is in [low, high).
// Both regions must be live, or with `either`, one of them. An edge to a missing (NaN) pixel is in no range.
// Only the lightest edge between two regions can merge them, so most of the heavier ones in a patch are left out.
//
// Threads: one per pixel, from pixel `first` on. A block takes a patch, WARP pixels wide, of rows that are `row` long.
// Memory: planes is (channels, pixels); steps is (directions); keys is (pixels), from live_roots.
//         reach is (pixels), with a bit for each direction that stays on the grid.
//         marks is (count), with a bit for each edge found; found is (count), their number.
#include "lanes.cuh"

#ifndef FIXED_directions  // the launcher compiles a version for each value of this argument
#define FIXED_directions 4
#endif
constexpr int DIRECTIONS = FIXED_directions, TABLE_BITS = 11;
constexpr int EDGE_BITS = 12;  // number the edges of a patch
static_assert(BLOCK * DIRECTIONS <= 1 << EDGE_BITS);

__device__ __forceinline__ u32 place_of(int a, int b) {
    return ((u32)min(a, b) * 2654435761u + (u32)max(a, b) * 2246822519u) >> (32 - TABLE_BITS);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
mark_edges(i64 count, i64 first, const double* planes, i64 channels, i64 pixels,
           const i64* steps, const int* keys, i64 directions, const int* reach, i64 row, i64 either,
           double low, double high, int* marks, int* found) {
    // By pair of regions, hashed: the leading bits of the least squared weight, and then that edge's number.
    __shared__ u32 lightest[1 << TABLE_BITS];
    __shared__ int own_keys[BLOCK], other_keys[DIRECTIONS][BLOCK];
    row = max(row, (i64)WARP);
    const i64 across = (row + WARP - 1) / WARP;
    for (i64 patch = blockIdx.x; patch / across * WARPS * row < count; patch += gridDim.x) {
        const i64 column = patch % across * WARP + lane_index();
        const i64 item = (patch / across * WARPS + warp_index()) * row + column, pixel = first + item;
        const bool exists = column < row && item < count;
        __syncthreads();
        for (int place = threadIdx.x; place < 1 << TABLE_BITS; place += BLOCK) lightest[place] = ~0u;
        const int a = own_keys[threadIdx.x] = exists ? keys[pixel] : 0, inside = exists ? reach[pixel] : 0;
        int bits = 0, others[DIRECTIONS];
        for (int direction = 0; direction < DIRECTIONS; ++direction) {
            const int b = inside >> direction & 1 ? keys[pixel + steps[direction]] : a;
            others[direction] = other_keys[direction][threadIdx.x] = b;
            bits |= (a != b && (either ? a & b : a | b) >= 0) << direction;
        }
        double sums[DIRECTIONS] = {};
        for (i64 channel = 0; bits && channel < channels; ++channel) {
            const double* value = planes + channel * pixels + pixel;
            for (int direction = 0; direction < DIRECTIONS; ++direction) {
                const double difference = *value - value[bits >> direction & 1 ? steps[direction] : 0];
                sums[direction] += difference * difference;
            }
        }
        __syncthreads();

        for (int direction = 0; direction < DIRECTIONS; ++direction) {
            if (!(low <= sums[direction] && sums[direction] < high)) bits &= ~(1 << direction);
            const u32 leading = __float_as_uint((float)sums[direction]) >> EDGE_BITS << EDGE_BITS;
            // Atomic: a least value is the same in any order.
            if (bits >> direction & 1)
                atomicMin(&lightest[place_of(a, others[direction])], leading | (direction * BLOCK + threadIdx.x));
        }
        __syncthreads();

        for (int direction = 0; direction < DIRECTIONS; ++direction) {
            if (!(bits >> direction & 1)) continue;
            const int b = others[direction];
            const u32 rival = lightest[place_of(a, b)], edge = rival % (1 << EDGE_BITS);
            const int c = own_keys[edge % BLOCK], d = other_keys[edge / BLOCK][edge % BLOCK];
            // Two steps apart in their leading bits, the weights differ even after their roots are rounded.
            const bool is_heavier = __float_as_uint((float)sums[direction]) >> EDGE_BITS > (rival >> EDGE_BITS) + 1;
            if (is_heavier && min(a, b) == min(c, d) && max(a, b) == max(c, d)) bits &= ~(1 << direction);
        }
        if (exists) marks[item] = bits, found[item] = __popc(bits);
    }
}
