// shift_points.cu: moves each pixel of a box to the mean of the points in its window, again and again.
//
// Threads: a block takes a patch of PATCH x PATCH pixels. Pixels settle after different numbers of steps, so a thread
//          whose pixel has settled takes the patch's next one, and each turn of the loop is one step for every lane.
//          In 2-D the patch and an apron around it are copied to shared memory. A window that has walked
//          out of the apron reads global memory through the same loop.
// Memory: features is (channels, plane); a plane is (depth, rows, stride) after `margin` elements, and holds whole
//         numbers, with NaN for missing pixels and outside the image. modes is (depth, rows, columns, axes + channels):
//         each pixel's offset from its own position, then its colour. layout and measures are as below.
// Sums are of integers, and every other operation is rounded as in the CPU twin, so the modes have the same bits.
#include "prelude.cuh"

#ifndef FIXED_axes  // the launcher compiles a version for each value of these arguments
#define FIXED_axes 2
#endif
#ifndef FIXED_channels
#define FIXED_channels 3
#endif
#ifndef FIXED_columns  // of a window
#define FIXED_columns 15
#endif
#ifndef FIXED_addends  // how many features a float adds up exactly
#define FIXED_addends 15
#endif
constexpr int AXES = FIXED_axes, CHANNELS = FIXED_channels, FLAT = 3 - AXES;
constexpr int COLUMNS = FIXED_columns, ADDENDS = FIXED_addends;
[[maybe_unused]] constexpr int UNROLLED = COLUMNS * CHANNELS <= 128 ? COLUMNS : 1;

constexpr int PATCH = 32;
constexpr int SHARED_FLOATS = 11264;  // 44 KiB
constexpr int WALK = 6;               // how far a window may move and stay in shared memory, if there is room

struct Layout {  // each triple is (z, y, x)
    i64 corner[3], extent[3], shape[3], span[3], stride, plane, margin, max_iter;
};

struct Measures {
    float radius[3];   // the window's, in samples
    float stretch[3];  // the squared distance between samples
    float reach;       // the squared spatial radius
    float exchange;    // turns a squared distance in space into one in colour
    float tolerance;   // a squared distance in colour
    float leash[3];    // a point stops once it is more samples than this from its pixel
};

// Somewhere that holds features: the point (c, z, y, x) is at values[origin + c * plane + z * slice + y * stride + x].
struct Store {
    const float* values;
    i64 origin, plane, slice, stride;
};

struct Mode {
    float offset[3], colour[CHANNELS];
};

// Takes one step, from the window that starts at `first`, and returns its squared length.
__device__ __forceinline__ float step(Mode& mode, const i64* pixel, const int* first, Store store,
                                      const Layout& layout, const Measures& measures) {
    int inside = 0, offsets[3] = {}, colours[CHANNELS] = {}, low[2], high[2];
    for (int k = 0; k < 2; ++k) {
        low[k] = (int)max(0LL, -(pixel[k] + first[k]));
        high[k] = (int)min(layout.span[k], layout.shape[k] - (pixel[k] + first[k]));
    }
    const auto across = [&](int x) {
        const float dx = (float)(first[2] + x) - mode.offset[2];
        return dx * dx * measures.stretch[2] * measures.exchange;
    };
    for (int z = low[0]; z < high[0]; ++z) {
        const float dz = (float)(first[0] + z) - mode.offset[0];
        const float slice_reach = measures.reach - dz * dz * measures.stretch[0];
        for (int y = low[1]; y < high[1]; ++y) {
            const float dy = (float)(first[1] + y) - mode.offset[1];
            const float limit = (slice_reach - dy * dy * measures.stretch[1]) * measures.exchange;
            if (limit < 0) continue;
            const float* row = store.values + (store.origin + (pixel[0] + first[0] + z) * store.slice +
                                               (pixel[1] + first[1] + y) * store.stride + pixel[2] + first[2]);
            int tally = 0;  // the points inside, and above bit 16 the sum of their x
            float sums[CHANNELS] = {};  // turning each point into an integer would take as long as all the rest
#pragma unroll UNROLLED
            for (int x = 0; x < COLUMNS; ++x) {
                float distance = across(x), point[CHANNELS];
                for (int c = 0; c < CHANNELS; ++c) {
                    point[c] = row[c * store.plane + x];
                    distance = fmaf(point[c] - mode.colour[c], point[c] - mode.colour[c], distance);
                }
                if (distance <= limit) {
                    tally += x << 16 | 1;
                    for (int c = 0; c < CHANNELS; ++c) sums[c] += point[c];
                }
                if ((x + 1) % ADDENDS == 0 || x + 1 == COLUMNS)
                    for (int c = 0; c < CHANNELS; ++c) colours[c] += (int)sums[c], sums[c] = 0;
            }
            const int found = tally & 0xffff;
            inside += found, offsets[0] += z * found, offsets[1] += y * found, offsets[2] += tally >> 16;
        }
    }
    if (!inside) return 0;
    float moved = 0;
    for (int k = FLAT; k < 3; ++k) {
        const float mean = (float)(offsets[k] + (i64)inside * first[k]) / (float)inside;
        moved += (mean - mode.offset[k]) * (mean - mode.offset[k]) * measures.stretch[k];
        mode.offset[k] = mean;
    }
    moved *= measures.exchange;
    for (int c = 0; c < CHANNELS; ++c) {
        const float mean = (float)colours[c] / (float)inside;
        moved += (mean - mode.colour[c]) * (mean - mode.colour[c]);
        mode.colour[c] = mean;
    }
    return moved;
}

extern "C" __global__ void __launch_bounds__(BLOCK, 2)
shift_points(i64 count, const float* features, i64 axes, i64 channels, i64 columns, i64 addends,
             const i64* packed_layout, const float* packed_measures, float* modes) {
    __shared__ float nearby[SHARED_FLOATS];
    __shared__ int taken;
    const Layout layout = *(const Layout*)packed_layout;
    const Measures measures = *(const Measures*)packed_measures;
    const Store global = {features, layout.margin, layout.plane, layout.shape[1] * layout.stride, layout.stride};

    const int least_apron = (int)max(layout.span[1], layout.span[2]) / 2;
    int apron = least_apron + WALK;
    while (apron >= least_apron && (i64)(PATCH + 2 * apron) * (PATCH + 2 * apron) * CHANNELS > SHARED_FLOATS) --apron;
    const int side = AXES == 2 && apron >= least_apron ? PATCH + 2 * apron : 0;

    const i64 down = (layout.extent[1] + PATCH - 1) / PATCH, across = (layout.extent[2] + PATCH - 1) / PATCH;
    for (i64 patch = blockIdx.x; patch < layout.extent[0] * down * across; patch += gridDim.x) {
        const i64 y0 = patch / across % down * PATCH, x0 = patch % across * PATCH;
        const int rows = (int)min((i64)PATCH, layout.extent[1] - y0);
        const int width = (int)min((i64)PATCH, layout.extent[2] - x0);
        const i64 top = layout.corner[1] + y0 - apron, left = layout.corner[2] + x0 - apron;
        const Store shared = {nearby, -(top * side + left), side * side, 0, side};

        __syncthreads();
        for (int i = threadIdx.x; i < CHANNELS * side * side; i += BLOCK) {
            const i64 c = i / (side * side), y = top + i / side % side, x = left + i % side;
            const bool exists = y >= 0 && y < layout.shape[1] && x >= 0 && x < layout.shape[2];
            nearby[i] = exists ? features[global.origin + c * global.plane + y * global.stride + x]
                               : __int_as_float(0x7fc00000);
        }
        if (threadIdx.x == 0) taken = 0;
        __syncthreads();

        Mode mode = {};
        i64 pixel[3] = {layout.corner[0] + patch / across / down, 0, 0}, steps_left = 0;
        bool finished = false;
        while (true) {
            if (!finished && !steps_left) {
                const int item = atomicAdd(&taken, 1);  // Atomic: each pixel goes to one thread, whichever that is.
                finished = item >= rows * width;
                if (!finished) {
                    pixel[1] = top + apron + item / width;
                    pixel[2] = left + apron + item % width;
                    const i64 own = global.origin + pixel[0] * global.slice + pixel[1] * global.stride + pixel[2];
                    for (int k = 0; k < 3; ++k) mode.offset[k] = 0;
                    for (int c = 0; c < CHANNELS; ++c) mode.colour[c] = features[own + c * global.plane];
                    steps_left = layout.max_iter;
                }
            }
            if (__all_sync(ALL_LANES, finished)) break;  // also brings the lanes together for the step
            if (finished) continue;

            int first[3];
            for (int k = 0; k < 3; ++k) first[k] = (int)ceilf(mode.offset[k] - measures.radius[k]);
            const i64 y = pixel[1] + first[1] - top, x = pixel[2] + first[2] - left;
            const bool near = y >= 0 && y + layout.span[1] <= side && x >= 0 && x + layout.span[2] <= side;
            const float moved = step(mode, pixel, first, near ? Store(shared) : Store(global), layout, measures);
            steps_left = moved > 0 && moved >= measures.tolerance ? steps_left - 1 : 0;
            for (int k = FLAT; k < 3; ++k)
                if (mode.offset[k] > measures.leash[k] || -mode.offset[k] > measures.leash[k]) steps_left = 0;
            if (steps_left) continue;

            const i64 place = (pixel[0] * layout.shape[1] + pixel[1]) * layout.shape[2] + pixel[2];
            float* out = modes + place * (AXES + CHANNELS);
            for (int k = FLAT; k < 3; ++k) out[k - FLAT] = mode.offset[k];
            for (int c = 0; c < CHANNELS; ++c) out[AXES + c] = mode.colour[c];
        }
    }
}
