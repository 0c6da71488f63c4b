// run_values.cuh: reads the values of a run of pixels from an array of any of several types.
// Memory: values is (outer, channels, inner), which covers every place of the channels' axis. No run crosses from one
// stretch of `inner` pixels to the next, unless inner is 1.
#pragma once
#include "prelude.cuh"

struct RunValues {
    const u8* bytes;
    i64 type, first, step;

    __device__ RunValues(const u8* values, i64 type, i64 channels, i64 inner, i64 pixel, i64 channel)
        : bytes(values),
          type(type),
          first((pixel / inner * channels + channel) * inner + pixel % inner),
          step(inner == 1 ? channels : 1) {}

    // The types are those of VALUE_TYPES, in gpuseg/twins/_run_values.py.
    __device__ double operator[](i64 pixel) const {
        const i64 place = first + pixel * step;
        switch (type) {
            case 0: return bytes[place];
            case 1: return ((const unsigned short*)bytes)[place];
            case 2: return ((const short*)bytes)[place];
            case 3: return ((const float*)bytes)[place];
            default: return ((const double*)bytes)[place];
        }
    }
};
