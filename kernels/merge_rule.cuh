// merge_rule.cuh: the rules that say when an edge merges two regions.
#pragma once
#include "prelude.cuh"

constexpr u8 SETTLED = 0, REFUSED = 1, DEFERRED = 2, UNDECIDED = 3;

struct Region {
    int size;
    double limit;
};

// The paper's rule if min_size is 0, else the rule that absorbs small regions.
struct Rule {
    double scale;
    i64 min_size;
    const double* table;  // the thresholds of sizes 1 to `entries`, in place of scale / size
    i64 entries;

    __device__ double threshold(int size) const { return entries ? table[min((i64)size, entries) - 1] : scale / size; }
    __device__ bool live(const Region& region, double weight) const {
        return min_size ? abs(region.size) < min_size : region.size < 0 || weight <= region.limit;
    }
    __device__ bool changeable(const Region& region, double weight) const {
        return region.size > 0 && live(region, weight);
    }
    // For two different regions. UNDECIDED means that they merge, if the edge's turn is now.
    __device__ u8 judge(const Region& a, const Region& b, double weight) const {
        const bool live_a = live(a, weight), live_b = live(b, weight);
        if (min_size ? !(live_a || live_b) : !(live_a && live_b)) return REFUSED;
        return (live_a && a.size < 0) || (live_b && b.size < 0) ? DEFERRED : UNDECIDED;
    }
};
