// price_borders.cu: turns fresh features into prices, and finds each region's best offer and the lowest price.
// Threads: one per live border.
// Memory: weights is (FEATURES + 2, COLUMNS): a row for each feature's logarithm, the biases, and the output weights.
//         The last two columns are the linear part and the floor; the last output weight is the floor's ceiling.
#include "merge_round.cuh"

constexpr int COLUMNS = 32;

// Right to 0.006, and the same on every device.
__device__ __forceinline__ float rough_log(float value) {
    const int bits = __float_as_int(value);
    const float fraction = (float)(bits & 0x7fffff) * (1.f / 0x800000);
    return ((float)((bits >> 23) - 127) + fraction + 0.346f * fraction * (1.f - fraction)) * 0.6931472f;
}

extern "C" __global__ void __launch_bounds__(BLOCK)
price_borders(i64 count, const int* live, const int* ends, const float* features, const float* weights,
              const int* changed_in, int last_round, const u32* keys, int* prices, u64* best, int* tally) {
    const i64 item = thread_index();
    if (item >= count) return;
    const i64 border = live[item];
    const int a = ends[2 * border], b = ends[2 * border + 1];
    if (changed_in[a] == last_round || changed_in[b] == last_round) {
        float units[COLUMNS];
        for (int u = 0; u < COLUMNS; ++u) units[u] = weights[FEATURES * COLUMNS + u];
        for (int f = 0; f < FEATURES; ++f) {
            const float input = rough_log(features[item * FEATURES + f]);
            for (int u = 0; u < COLUMNS; ++u) units[u] += input * weights[f * COLUMNS + u];
        }
        const float* outputs = weights + (FEATURES + 1) * COLUMNS;
        float price = units[COLUMNS - 2];
        for (int u = 0; u < COLUMNS - 2; ++u) price += fmaxf(units[u], 0.f) * outputs[u];
        const float floor = units[COLUMNS - 1];
        price = fmaxf(price, fminf(floor, outputs[COLUMNS - 1] + floor * 0.0078125f));
        prices[border] = PRICE_ZERO + (int)(fminf(fmaxf(price, -8192.f), 8192.f) * PRICE_STEPS);
    }
    // Atomics: the least and the greatest are the same in any order. A look first spares most of them.
    const int price = prices[border], cheapness = PRICE_ZERO - price + (PRICE_ZERO - 1);
    atomicMin(&best[a], offer(price, keys[b]));
    atomicMin(&best[b], offer(price, keys[a]));
    if (((volatile int*)tally)[CHEAPEST] < cheapness) atomicMax(&tally[CHEAPEST], cheapness);
}
