// hash_points.cu: a number that is not negative for each point. Equal points get equal numbers, and others hardly ever.
// Threads: one per point.
// Memory: bits is (count, width), the bits of the coordinates.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
hash_points(i64 count, const u64* bits, i64 width, i64* hashes) {
    const i64 point = thread_index();
    if (point >= count) return;
    u64 hash = 0;
    for (i64 axis = 0; axis < width; ++axis) {
        const u64 word = bits[point * width + axis];
        hash ^= word << 1 ? word : 0;  // -0.0 is 0.0
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ull;
        hash = (hash ^ hash >> 29) * 0x9e3779b97f4a7c15ull;
    }
    hashes[point] = hash >> 1;
}
