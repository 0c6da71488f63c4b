// nearest.cuh: a point's list of its k nearest others so far, in order of distance and then of index.
#pragma once
#include "prelude.cuh"

__device__ __forceinline__ double distance_between(const double* points, i64 width, i64 a, i64 b) {
    double sum = 0;
    for (i64 axis = 0; axis < width; ++axis) {
        const double gap = points[a * width + axis] - points[b * width + axis];
        sum += gap * gap;
    }
    return sqrt(sum);
}

// Puts `other` into the list that begins at `start`, if it belongs there. Unused places hold infinite distances.
__device__ __forceinline__ void offer(int* indices, double* distances, i64 start, i64 k, int other, double distance) {
    i64 place = start + k;
    for (; place > start; --place) {
        const double ahead = distances[place - 1];
        if (ahead < distance || (ahead == distance && indices[place - 1] < other)) break;
        if (place < start + k) indices[place] = indices[place - 1], distances[place] = ahead;
    }
    if (place < start + k) indices[place] = other, distances[place] = distance;
}
