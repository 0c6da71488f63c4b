// survey_links.cu: sums up each row of a Laplacian, and sets its diagonal so that the row adds up to zero.
// Threads: one per row, which it adds in stored order.
// Memory: CSR, in which a link of weight w is stored as -w. Links of coarse levels may have negative weights.
#include "prelude.cuh"

extern "C" __global__ void __launch_bounds__(BLOCK)
survey_links(i64 count, i64 first, const int* starts, const int* columns, double* values, double* outward,
             double* magnitude, double* heaviest) {
    if (thread_index() >= count) return;
    const i64 row = first + thread_index();
    double total = 0, absolute = 0, most = 0;
    int diagonal = -1;
    for (int entry = starts[row]; entry < starts[row + 1]; ++entry) {
        if (columns[entry] == row) {
            diagonal = entry;
        } else {
            const double weight = -values[entry];
            total += weight;
            absolute += fabs(weight);
            most = fmax(most, weight);
        }
    }
    if (diagonal >= 0) values[diagonal] = total;
    outward[row] = total;
    magnitude[row] = absolute;
    heaviest[row] = most;
}
