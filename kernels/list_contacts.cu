// list_contacts.cu: lists the pairs of regions whose pixels face each other, from some lines of a stack of boxes.
// A pair is listed in any order and any number of times, with lengths that add up to its pairs of pixels.
// Threads: one per pixel, from the start of first_line.
// Memory: labels is (boxes, depth, height, width); those under `least` are left out, and the others are regions once
// their box's entry of shifts is added. offsets is (directions, 3). A key is `lesser << bits | greater`.
// keys and lengths have room for count * directions; listed is their one count, and starts as 0.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
list_contacts(i64 count, i64 first_line, const int* labels, i64 depth, i64 height, i64 width, i64 least,
              const i64* shifts, const i64* offsets, i64 directions, i64 bits, i64* keys, int* lengths, int* listed) {
    if (thread_index() >= count) return;
    const i64 pixel = first_line * width + thread_index(), line = pixel / width, mine = labels[pixel];
    if (mine < least) return;
    const i64 x = pixel % width, y = line % height, z = line / height % depth, shift = shifts[line / height / depth];
    for (const i64* step = offsets; step < offsets + 3 * directions; step += 3) {
        if ((u64)(z + step[0]) >= (u64)depth || (u64)(y + step[1]) >= (u64)height || (u64)(x + step[2]) >= (u64)width)
            continue;
        const i64 other = labels[pixel + (step[0] * height + step[1]) * width + step[2]];
        if (other == mine || other < least) continue;
        const int place = atomicAdd(listed, 1);  // atomic: the list is sorted afterwards
        keys[place] = (min(mine, other) + shift) << bits | (max(mine, other) + shift);
        lengths[place] = 1;
    }
}
