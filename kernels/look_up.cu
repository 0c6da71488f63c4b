// look_up.cu: gives each index its entry of a table.
// Threads: one per index.
// Memory: indices and out are (count).
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
look_up(i64 count, const int* indices, const int* table, int* out) {
    const i64 item = thread_index();
    if (item < count) out[item] = table[indices[item]];
}
