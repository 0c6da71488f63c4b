// describe_borders.cu: works out the features of each border beside a region that changed in the last round.
// gpuseg/stages/regions/merge_costs.py names them, in this order. All are above 0.
// Threads: one per live border.
// Memory: live is (count), ends is (borders, 2) and features is (count, FEATURES). frame is the pixels of each region's
//         image. The first `lights` planes are lightness or bands, the last is texture, and the others are chroma.
//         measures holds the cells in a pixel, a unit of length, the share of a band, a unit of the caller's
//         strengths, and a cell's total in a histogram.
#include "merge_round.cuh"

constexpr double FINEST_AREA = 4096;  // cells; pairs of regions up to this size are judged at the finest levels
constexpr int JUDGING_LEVELS = 4;

// The area of a flat region that is about as wide as one of this size.
__device__ __forceinline__ double as_area(double size, bool is_volume) {
    return is_volume ? sqrt(size * sqrt(sqrt(size))) : size;
}

// How long a border or an outline is for a region's size, squared. It is alike for a disc and a ball.
__device__ __forceinline__ double elongation(double length, double size, bool is_volume) {
    return is_volume ? length * sqrt(length) / size : length * length / size;
}

// The squared Hellinger distance of two histograms, whose totals multiply to 2 ** 40 / per_pair ** 2.
__device__ __forceinline__ double unlikeness(const int* mine, const int* theirs, int bins, float per_pair) {
    int overlap = 0;
    for (int bin = 0; bin < bins; ++bin) overlap += (int)(sqrtf((float)mine[bin] * (float)theirs[bin]) * per_pair);
    return fmax(2 - overlap * (1.0 / 524288), 0.0);
}

extern "C" __global__ void __launch_bounds__(BLOCK)
describe_borders(i64 count, const int* live, const int* ends, const i64* border_sums, i64 levels, const i64* sums,
                 const i64* outlines, const int* histograms, i64 bins, const double* frame, i64 planes, i64 lights,
                 bool is_volume, const double* measures, const int* changed_in, int last_round, float* features) {
    const i64 item = thread_index();
    if (item >= count) return;
    const i64 border = live[item], a = ends[2 * border], b = ends[2 * border + 1];
    if (changed_in[a] != last_round && changed_in[b] != last_round) return;
    const i64 width = CELL_SUMS + CELL_CUES + 2 * planes, first_step = LEVEL_SUMS + levels * LEVEL_CUES;
    const i64 size_a = sums[a * width + SIZE], size_b = sums[b * width + SIZE];
    const i64 smaller = (size_a != size_b ? size_a < size_b : a < b) ? a : b, larger = a + b - smaller;
    const i64 *small = sums + smaller * width, *large = sums + larger * width;
    const i64 *small_outline = outlines + smaller * first_step, *large_outline = outlines + larger * first_step;
    const i64* row = border_sums + border * (first_step + levels * planes);
    const double n = (double)small[SIZE], m = (double)large[SIZE], pair = n * m / (n + m), faces = (double)row[LENGTH];
    const double share = measures[2], area = as_area(pair * measures[0], is_volume);
    const double octaves = fmin(fmax(area * (1 / FINEST_AREA), 1.0), 63.9);
    float* out = features + item * FEATURES;

    const double length = faces / measures[1], perimeter = small_outline[LENGTH] / measures[1];
    *out++ = (float)as_area(pair / frame[a], is_volume);
    *out++ = (float)((n + m) / frame[a]);
    *out++ = (float)(row[GIVEN] / (faces * measures[3]) + 0.01);
    *out++ = (float)fmin(n / perimeter * (is_volume ? 1.5 : 1.0), 1.0);
    *out++ = (float)(faces / min(small_outline[LENGTH], large_outline[LENGTH]) + 0.02);
    *out++ = (float)(elongation(length, pair, is_volume) + 0.01);
    *out++ = (float)(elongation(perimeter, n, is_volume) + 1);
    *out++ = (float)(as_area(n / m, is_volume) + 0.02);
    *out++ = (float)(fmin(area, FINEST_AREA) + 8);
    *out++ = (float)octaves;
    if (!levels) {
        while (out < features + (item + 1) * FEATURES) *out++ = 1;
        return;
    }

    // The pair's size picks the finest level that judges it, and a blend with the next.
    const int finest = octaves >= 16 ? 2 : octaves >= 4 ? 1 : 0;
    const double upper = sqrt(octaves) / (1 << finest) - 1, lower = 1 - upper;
    const double per_ratio = 0.5 / RATIO_STEPS / faces, per_value = 1.0 / VALUE_STEPS / faces;
    for (int k = 0; k < JUDGING_LEVELS; ++k) {
        const i64 near = min((i64)finest + k, levels - 1), far = min((i64)finest + k + 1, levels - 1);
        const auto blend = [&](const i64* of, int cue) {
            return of[LEVEL_SUMS + near * LEVEL_CUES + cue] * lower + of[LEVEL_SUMS + far * LEVEL_CUES + cue] * upper;
        };
        double kinds[3] = {0, 0, 0};
        for (i64 p = 0; p < planes; ++p) {
            const i64* steps = row + first_step + p;
            const double step = (steps[near * planes] * lower + steps[far * planes] * upper) * per_value;
            kinds[p < lights ? 0 : p + 1 < planes ? 1 : 2] += step * step;
        }
        const double contrast = blend(row, CONTRAST), slope = blend(row, SLOPE);
        *out++ = (float)(contrast * per_ratio + 0.05);
        *out++ = (float)(slope * per_value + 1);
        *out++ = (float)(kinds[0] * share + 4);
        *out++ = (float)(kinds[1] + 2);
        *out++ = (float)(kinds[2] + 0.25);
        if (k == 0) {
            *out++ = (float)(blend(row, RIDGE) * per_value + 0.2);
            *out++ = (float)(blend(row, JUMP) * per_value * (share * share) + 1);
        }
        for (int side = 0; side < 2 && k == 2; ++side) {  // the rest of each outline, with a tenth of this border
            const i64* outline = side ? large_outline : small_outline;
            const double per_rest = faces / (outline[LENGTH] - 0.9 * faces);
            *out++ = (float)(fmax(blend(outline, CONTRAST) - 0.9 * contrast, 0.0) * per_rest * per_ratio + 0.05);
            *out++ = (float)(fmax(blend(outline, SLOPE) - 0.9 * slope, 0.0) * per_rest * per_value + 0.1);
        }
    }

    const double per_small = 1.0 / (max(small[CELLS], 1LL) * VALUE_STEPS);
    const double per_large = 1.0 / (max(large[CELLS], 1LL) * VALUE_STEPS);
    const double to_ratio = (double)VALUE_STEPS / RATIO_STEPS;
    for (int coarse = 0; coarse < 2; ++coarse) {
        double slopes[2], grain[2][2];
        for (int side = 0; side < 2; ++side) {
            const i64 *own = side ? large : small, *cues = own + (coarse ? COARSE_SUMS : CELL_SUMS);
            const double per = 1.0 / (max(own[coarse ? COARSE_CELLS : CELLS], 1LL) * VALUE_STEPS);
            slopes[side] = cues[SLOPE] * per + 0.5;
            grain[side][0] = cues[GRAIN] * per * to_ratio, grain[side][1] = cues[GRAIN + 1] * per * to_ratio;
            *out++ = (float)(cues[CONTRAST] * per * to_ratio + 0.05);
            *out++ = (float)slopes[side];
            *out++ = (float)(cues[RIDGE] * per + 0.1);
            *out++ = (float)(grain[side][0] * grain[side][0] + grain[side][1] * grain[side][1] + 0.002);
        }
        const double turn = grain[0][0] - grain[1][0], twist = grain[0][1] - grain[1][1];
        *out++ = (float)(turn * turn + twist * twist + 0.002);
        *out++ = (float)(fmax(slopes[0], slopes[1]) / fmin(slopes[0], slopes[1]));
    }

    small += CELL_SUMS, large += CELL_SUMS;
    const float per_pair = (float)(sqrt(per_small * per_large) * (VALUE_STEPS * 1048576.0 / measures[4]));
    const int *mine = histograms + a * bins, *theirs = histograms + b * bins;
    double unlike[3] = {0, 0, 0}, apart[3] = {0, 0, 0}, own_level[3] = {0, 0, 0}, other_level[3] = {0, 0, 0};
    double small_variance = 0, large_variance = 0;
    for (i64 p = 0; p < planes; ++p) {
        const int kind = p < lights ? 0 : p + 1 < planes ? 1 : 2;
        const double own = small[CELL_CUES + p] * per_small, other = large[CELL_CUES + p] * per_large;
        const double weight = kind ? 1 : share;
        unlike[kind] += unlikeness(mine + p * BINS, theirs + p * BINS, BINS, per_pair);
        apart[kind] += (own - other) * (own - other) * weight;
        own_level[kind] += own * own, other_level[kind] += other * other;
        if (kind == 2) continue;
        const i64 squares = CELL_CUES + planes + p;
        small_variance += fmax(small[squares] * per_small * (1.0 / VALUE_STEPS) - own * own, 0.0) * weight;
        large_variance += fmax(large[squares] * per_large * (1.0 / VALUE_STEPS) - other * other, 0.0) * weight;
    }
    const double colour = (unlike[0] + unlike[1]) / (planes - 1);
    const i64 joint = planes * BINS;
    *out++ = (float)(unlike[0] / lights + 0.02);
    *out++ = (float)(unlike[1] + 0.01);
    *out++ = (float)(unlike[2] + 0.02);
    *out++ = (float)((bins > joint ? unlikeness(mine + joint, theirs + joint, JOINT_BINS, per_pair) : colour) + 0.02);
    *out++ = (float)(0.65 * colour + 0.35 * unlike[2] + 0.001);
    *out++ = (float)(apart[0] + 9);
    *out++ = (float)(apart[1] + 4);
    *out++ = (float)(apart[2] + 4);
    *out++ = (float)(fmin(fmin(own_level[0], other_level[0]) / lights, 65025.0) + 2500);
    *out++ = (float)(fmin(own_level[1], other_level[1]) + 100);
    *out++ = (float)(fmin(own_level[2], other_level[2]) + 25);
    *out++ = (float)(fmin(small_variance, large_variance) + 9);
    *out++ = (float)(fmax(small_variance, large_variance) + 9);
    *out++ = (float)((apart[0] + apart[1] + 1) / (large_variance + 0.25 * small_variance + 9));
}
