// relink_borders.cu: moves each border's ends to their roots, drops those inside a region, and joins those between
// one pair of regions. Which of a pair's borders survives depends on timing, but its sums and its price do not.
// Threads: one per live border.
// Memory: table starts as zeros, and has 1 << bits places for a border's number plus 1. border_sums is (borders,
//         border_width), of which the columns from `first_signed` on change sign with the border's direction.
//         outlines is (regions, first_signed).
#include "merge_round.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
relink_borders(i64 count, const int* live, const int* parent, const int* changed_in, int this_round, int* ends,
               i64* border_sums, i64 border_width, i64 first_signed, i64* outlines, u64* best,
               int* table, i64 bits, int* surviving, int* tally) {
    const i64 item = thread_index();
    if (item >= count) return;
    const i64 border = live[item];
    volatile int* shared_ends = ends;  // another thread may read either the old ends or the new, which have one root
    const int a = root_of(parent, shared_ends[2 * border]), b = root_of(parent, shared_ends[2 * border + 1]);
    const i64* mine = border_sums + border * border_width;
    best[a] = best[b] = ~0ULL;
    if (a == b) {
        for (i64 i = 0; i < first_signed; ++i) add_to(outlines + a * first_signed + i, -2 * mine[i]);
        return;
    }
    if (changed_in[a] == this_round || changed_in[b] == this_round) {
        shared_ends[2 * border] = a, shared_ends[2 * border + 1] = b;
        const u64 hash = ((u64)min(a, b) << 32 | (u32)max(a, b)) * 0x9e3779b97f4a7c15ULL;
        for (i64 place = hash >> (64 - bits);; place = (place + 1) & ((1LL << bits) - 1)) {
            const i64 other = atomicCAS(&table[place], 0, (int)border + 1) - 1;  // atomic: the first to come survives
            if (other < 0) break;
            const int c = root_of(parent, shared_ends[2 * other]), d = root_of(parent, shared_ends[2 * other + 1]);
            if (min(c, d) != min(a, b) || max(c, d) != max(a, b)) continue;
            for (i64 i = 0; i < border_width; ++i)
                add_to(border_sums + other * border_width + i, i >= first_signed && c != a ? -mine[i] : mine[i]);
            return;
        }
    }
    surviving[atomicAdd(&tally[SURVIVING], 1)] = (int)border;  // atomic: each takes a place of its own
}
