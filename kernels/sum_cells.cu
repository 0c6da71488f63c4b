// sum_cells.cu: adds each cell to its region's sums and histograms. In a plane's histogram, it is shared between two
// bins. In the joint one, its place is dithered and it goes to a single bin.
// Threads: one per RUN cells. Neighbouring cells mostly share a region, so a thread adds them up first.
// Memory: region is (count), and 0 is left out. cells is (count, CELL_CUES + planes), and histograms is (regions, bins).
//         A cell adds 1 << bits to each histogram. A value's place among the bins, in those shares, is
//         (value - low[p]) * scale[p] >> 16. joint is (3, 256): 16 times the place of every 32nd value from -4096.
#include "region_sums.cuh"

constexpr int RUN = 16;
constexpr int A_BINS = 4;
constexpr int B_BINS = 6;

__device__ __forceinline__ int joint_place(const int* joint, int plane, int value, u32 dither) {
    return (joint[256 * plane + min(max((value >> 5) + 128, 0), 255)] + (int)(dither & 15)) >> 4;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
sum_cells(i64 count, const int* region, const short* cells, i64 planes, const int* low, const int* scale,
          const int* joint, i64 bits, i64* sums, int* histograms, i64 bins) {
    const i64 end = min((thread_index() + 1) * RUN, count), shares = 1 << bits, width = CELL_CUES + planes;
    for (i64 start = thread_index() * RUN, stop; start < end; start = stop) {
        const i64 mine = region[start];
        for (stop = start + 1; stop < end && region[stop] == mine;) ++stop;
        if (!mine) continue;
        i64* row = sums + mine * (CELL_SUMS + width + planes);
        int* counts = histograms + mine * bins;  // atomics: integers give one total in any order
        add_to(row + CELLS, stop - start);
        for (i64 column = 0; column < width; ++column) {
            const i64 p = column - CELL_CUES;
            i64 total = 0, squares = 0;
            for (i64 cell = start; cell < stop; ++cell) {
                const i64 value = cells[cell * width + column];
                total += value, squares += value * value;
                if (p < 0) continue;
                const i64 place = min(max((value - low[p]) * scale[p] >> 16, 0LL), (BINS - 1) * shares - 1);
                const int upper = (int)(place & (shares - 1));
                atomicAdd(counts + p * BINS + (place >> bits), (int)shares - upper);
                if (upper) atomicAdd(counts + p * BINS + (place >> bits) + 1, upper);
            }
            add_to(row + CELL_SUMS + column, total);
            if (p >= 0) add_to(row + CELL_SUMS + width + p, squares);
        }
        for (i64 cell = start; cell < stop && bins > planes * BINS; ++cell) {
            const short* colour = cells + cell * width + CELL_CUES;
            const u32 spread = (u32)cell * 2654435761u, dither = (spread ^ spread >> 15) * 2246822519u >> 20;
            const int light = joint_place(joint, 0, colour[0], dither), a = joint_place(joint, 1, colour[1], dither >> 4);
            const int bin = (light * A_BINS + a) * B_BINS + joint_place(joint, 2, colour[2], dither >> 8);
            atomicAdd(counts + planes * BINS + bin, (int)shares);
        }
    }
}
