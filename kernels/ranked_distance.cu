// ranked_distance.cu: for each query, the distance to the point that has `rank` points before it, nearest first.
// Squared distances sort as their bits do, so the answer is found a byte at a time, and no distance is stored.
// Threads: a block per query, so count is BLOCK times the queries. Each thread clears one bin of the histogram.
// Memory: queries is (queries, width); planes is (width, size), the points' coordinates.
#include "prelude.cuh"

static_assert(BLOCK == 256, "a thread for each value of a byte");

extern "C" __global__ void __launch_bounds__(BLOCK)
ranked_distance(i64 count, const double* queries, const double* planes, i64 width, i64 size, i64 rank,
                double* distances) {
    __shared__ int bins[BLOCK];
    if (thread_index() >= count) return;
    const double* own = queries + blockIdx.x * width;
    i64 found = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
        bins[threadIdx.x] = 0;
        __syncthreads();
        for (i64 point = threadIdx.x; point < size; point += BLOCK) {
            double squared = 0;
            for (i64 axis = 0; axis < width; ++axis) {
                const double gap = planes[axis * size + point] - own[axis];
                squared += gap * gap;
            }
            const i64 leading = __double_as_longlong(squared) >> shift;
            if (leading >> 8 == found) atomicAdd(&bins[leading & 255], 1);  // a count, so order plays no part
        }
        __syncthreads();
        int byte = 0;
        while (rank >= bins[byte]) rank -= bins[byte++];
        found = found << 8 | byte;
        __syncthreads();
    }
    if (threadIdx.x == 0) distances[blockIdx.x] = sqrt(__longlong_as_double(found));
}
