// screen_products.cu: offers a block of points to the neighbour lists of a band of queries.
// Dot products rule out most pairs, and the distances of the rest are worked out exactly.
// Threads: one per query, which alone writes its list.
// Memory: products is (others, count), of centred points. floors is their squared lengths, less the most that
// rounding can amount to. points is (all, width); indices and distances are (all, k).
#include "nearest.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
screen_products(i64 count, i64 first_query, i64 first_other, i64 others, const double* products, const double* floors,
                const double* points, i64 width, i64 k, int* indices, double* distances) {
    const i64 query = thread_index(), row = first_query + query;
    if (query >= count) return;
    const double own = floors[row];
    double worst = distances[row * k + k - 1];
    for (i64 step = 0; step < others; ++step) {
        const i64 other = first_other + step;
        if (own + floors[other] - 2 * products[step * count + query] > worst * worst || other == row) continue;
        offer(indices, distances, row * k, k, (int)other, distance_between(points, width, row, other));
        worst = distances[row * k + k - 1];
    }
}
