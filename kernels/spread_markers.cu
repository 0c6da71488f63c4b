// spread_markers.cu: lets listed pixels take a nearer marker from a neighbour in the same region, by a side or a corner.
// Launched until nothing moves, it reaches one result whatever the order, as claims only ever fall.
// Threads: one per listed pixel.
// Memory: claims holds, for each pixel, its distance << 32 | its marker's number; an unreached pixel has all bits set.
//         grid holds the depth, rows and columns, and distances the length of each of the 27 steps.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
spread_markers(i64 count, const i64* pixels, const int* region, const i64* grid, const u64* distances, u64* claims,
               int* moved) {
    const i64 item = thread_index();
    if (item >= count) return;
    volatile u64* shared = claims;  // a stale value only delays a neighbour
    const i64 pixel = pixels[item], x = pixel % grid[2], y = pixel / grid[2] % grid[1], z = pixel / grid[2] / grid[1];
    u64 least = shared[pixel];
    for (i64 k = max(z - 1, 0LL); k < min(z + 2, grid[0]); ++k)
        for (i64 j = max(y - 1, 0LL); j < min(y + 2, grid[1]); ++j)
            for (i64 i = max(x - 1, 0LL); i < min(x + 2, grid[2]); ++i) {
                const i64 other = (k * grid[1] + j) * grid[2] + i;
                const u64 claim = shared[other];
                if (region[other] == region[pixel] && claim != ~0ULL)
                    least = min(least, claim + (distances[(k - z) * 9 + (j - y) * 3 + i - x + 13] << 32));
            }
    if (least < shared[pixel]) shared[pixel] = least, *moved = 1;
}
