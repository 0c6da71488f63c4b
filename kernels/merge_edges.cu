// merge_edges.cu: runs sorted edges through a merge rule, with the result of taking them one at a time.
//
// The edges go by in windows of at most `span`. In each window:
//   1. Filter, a thread an edge: settle the edges that can change no region. Link the regions that the others
//      may change into clusters. Clusters share no such region, so they are independent.
//   2. Deal: each cluster falls to one block, and its edges take tickets for that block's queue.
//   3. Queue: each edge goes to its ticket's place.
//   4. Merge, a block a queue: the block sorts it, and its first warp takes the edges in order, 32 at a time.
// Under the paper's rule the order of equal weights is free, so a window of one weight merges whole clusters at once.
// That holds for any thresholds that are not negative: a merge leaves its region live at that weight.
//
// Threads: one cooperative launch for all windows, with a grid barrier between steps.
// Memory: ends is (edges, 2); order lists `count` edges, lightest first; fate is (count), in step with order.
//         table is (entries), or unused if entries is 0.
//         parent, size and limit are (nodes), as in stages/merging/forest.py. scratch is zeroed and divided as in Scratch.
#include "grid_barrier.cuh"
#include "union_find.cuh"

constexpr u8 SETTLED = 0, REFUSED = 1, DEFERRED = 2, UNDECIDED = 3;
constexpr int SHARED_QUEUE = 2048;  // a longer queue is sorted in global memory

struct Scratch {
    u32* arrivals;  // (1)
    int* load;      // (MAX_BLOCKS) the length of each block's queue
    int* owner;     // (span) an end that the edge may change
    int* partner;   // (span) its other end
    int* dealt;     // (span) the block that takes the edge
    int* ticket;    // (span) its place in that block's queue
    int* queues;    // (span) all queues, end to end
    int* cluster;   // (nodes) a second forest, over roots; all singletons between windows

    __device__ Scratch(int* memory, i64 span)
        : arrivals((u32*)memory), load(memory + 1), owner(load + MAX_BLOCKS), partner(owner + span),
          dealt(partner + span), ticket(dealt + span), queues(ticket + span), cluster(queues + span) {}
};

struct Region {
    int root, size;
    double limit;
};

struct Forest {
    int* parent;
    int* size;
    double* limit;

    __device__ Region region_of(int node) const {
        const int root = find_root(parent, node);
        return {root, size[root], limit[root]};
    }
};

// The paper's rule if min_size is 0, else the rule that absorbs small regions.
struct Rule {
    double scale;
    i64 min_size;
    const double* table;  // the thresholds of sizes 1 to `entries`, in place of scale / size
    i64 entries;

    __device__ double threshold(int size) const { return entries ? table[min((i64)size, entries) - 1] : scale / size; }
    __device__ bool live(const Region& region, double weight) const {
        return min_size ? abs(region.size) < min_size : region.size < 0 || weight <= region.limit;
    }
    __device__ bool changeable(const Region& region, double weight) const {
        return region.size > 0 && live(region, weight);
    }
    // UNDECIDED means that the two regions merge, if the edge's turn is now.
    __device__ u8 judge(const Region& a, const Region& b, double weight) const {
        if (a.root == b.root) return SETTLED;
        const bool live_a = live(a, weight), live_b = live(b, weight);
        if (min_size ? !(live_a || live_b) : !(live_a && live_b)) return REFUSED;
        return (live_a && a.size < 0) || (live_b && b.size < 0) ? DEFERRED : UNDECIDED;
    }
};

// A run of the sorted edges. Items count from its start.
struct Window {
    const int* ends;
    const double* weights;
    const i64* order;
    u8* fate;
    int length;

    __device__ double weight(i64 item) const { return weights[order[item]]; }

    // Ends the window where the weight changes, so that a long run of ties gets windows to itself.
    __device__ void trim_ties() {
        const double next = weight(length);
        if (weight(length - 1) != next || weight(0) == next) return;
        int lighter = 0;
        while (length - lighter > 1) {
            const int middle = (lighter + length) / 2;
            if (weight(middle) < next) lighter = middle;
            else length = middle;
        }
    }
};

__device__ void filter(const Window& window, const Rule& rule, const Forest& forest, const Scratch& scratch) {
    // A region that is live at the lowest weight may merge, and so be live again at any weight of the window.
    const double lowest = window.weight(0);
    for (i64 item = thread_index(); item < window.length; item += thread_count()) {
        const i64 edge = window.order[item];
        const Region a = forest.region_of(window.ends[2 * edge]), b = forest.region_of(window.ends[2 * edge + 1]);
        const bool changes_a = rule.changeable(a, lowest), changes_b = rule.changeable(b, lowest);
        u8 fate = rule.judge(a, b, lowest);
        if (fate == DEFERRED && (changes_a || changes_b)) fate = UNDECIDED;
        window.fate[item] = fate;
        if (fate != UNDECIDED) continue;
        scratch.owner[item] = changes_a ? a.root : b.root;
        scratch.partner[item] = changes_a ? b.root : a.root;
        if (changes_a && changes_b) unite(scratch.cluster, a.root, b.root);
    }
}

__device__ __forceinline__ void forget_clusters(const Scratch& scratch, i64 item) {
    scratch.cluster[scratch.owner[item]] = scratch.owner[item];
    scratch.cluster[scratch.partner[item]] = scratch.partner[item];
}

__device__ void join_cluster(int root, const Forest& forest, const Scratch& scratch) {
    const int head = find_root(scratch.cluster, root);
    // Atomics: of all the edges at this root, one moves it; the cluster's sizes then add up in any order.
    if (head != root && atomicCAS(&forest.parent[root], root, head) == root)
        atomicAdd(&forest.size[head], forest.size[root]);
}

// Every cluster becomes one region. Edges to waiting regions count as the last of the ties.
__device__ void merge_ties(const Window& window, const Rule& rule, const Forest& forest, const Scratch& scratch) {
    for (i64 item = thread_index(); item < window.length; item += thread_count()) {
        if (window.fate[item] != UNDECIDED) continue;
        if (forest.size[scratch.partner[item]] < 0) {
            window.fate[item] = DEFERRED;
        } else {
            join_cluster(scratch.owner[item], forest, scratch);
            join_cluster(scratch.partner[item], forest, scratch);
        }
    }
    grid_barrier(scratch.arrivals);
    const double weight = window.weight(0);
    for (i64 item = thread_index(); item < window.length; item += thread_count()) {
        const u8 fate = window.fate[item];
        if (fate != UNDECIDED && fate != DEFERRED) continue;
        // Threads that reach the same root all store the same values.
        const i64 edge = window.order[item];
        const Region a = forest.region_of(window.ends[2 * edge]), b = forest.region_of(window.ends[2 * edge + 1]);
        if (fate == DEFERRED) {
            forest.size[a.root] = -abs(a.size);
            forest.size[b.root] = -abs(b.size);
        } else {
            forest.limit[a.root] = weight + rule.threshold(abs(a.size));
            window.fate[item] = SETTLED;
            forget_clusters(scratch, item);
        }
    }
}

__device__ void deal(const Window& window, const Scratch& scratch) {
    for (i64 item = thread_index(); item < window.length; item += thread_count()) {
        if (window.fate[item] != UNDECIDED) continue;
        const int block = (scramble(find_root(scratch.cluster, scratch.owner[item])) >> 12) % gridDim.x;
        scratch.dealt[item] = block;
        // Atomic: tickets come in any order, which the sort undoes.
        scratch.ticket[item] = atomicAdd(&scratch.load[block], 1);
    }
}

// Fills starts[0 .. gridDim.x] with the place of each block's queue.
__device__ void place_queues(const int* load, int* starts) {
    for (u32 block = threadIdx.x; block < gridDim.x; block += BLOCK) starts[block + 1] = load[block];
    if (threadIdx.x == 0) starts[0] = 0;
    __syncthreads();
    if (threadIdx.x < WARP) {
        int before = 0;
        for (u32 base = 0; base < gridDim.x; base += WARP) {
            const u32 block = base + threadIdx.x;
            int sum = block < gridDim.x ? starts[block + 1] : 0;
            for (u32 reach = 1; reach < WARP; reach *= 2) {
                const int lower = __shfl_up_sync(ALL_LANES, sum, reach);
                if (threadIdx.x >= reach) sum += lower;
            }
            if (block < gridDim.x) starts[block + 1] = before + sum;
            before += __shfl_sync(ALL_LANES, sum, WARP - 1);
        }
    }
    __syncthreads();
}

// A bitonic sort by one block. Every comparison puts the smaller item first, so any length works.
__device__ void sort_queue(int* queue, int length) {
    for (int run = 1; run < length; run *= 2) {
        for (int gap = run; gap > 0; gap /= 2) {
            for (int pair = threadIdx.x;; pair += BLOCK) {
                const int low = 2 * pair - (pair & (gap - 1)), high = low ^ (gap == run ? 2 * run - 1 : gap);
                if (low >= length) break;
                if (high >= length) continue;
                const int left = queue[low], right = queue[high];
                if (left > right) queue[low] = right, queue[high] = left;
            }
            __syncthreads();
        }
    }
}

// One warp. Each lane keeps an edge's two regions in registers. The first lane whose edge changes a region
// tells the others, so the serial path costs shuffles and no loads.
__device__ void merge_queue(const int* queue, int length, const Window& window, const Rule& rule,
                            const Forest& forest, const Scratch& scratch) {
    const int lane = threadIdx.x;
    for (int base = 0; base < length; base += WARP) {
        bool open = base + lane < length;
        const int item = queue[open ? base + lane : base];
        const double weight = window.weight(item);
        Region a = forest.region_of(scratch.owner[item]), b = forest.region_of(scratch.partner[item]);
        __syncwarp();
        while (true) {
            const u8 fate = rule.judge(a, b, weight);
            const bool merges = fate == UNDECIDED, changes_a = rule.changeable(a, weight);
            const bool holds = fate == DEFERRED && (changes_a || rule.changeable(b, weight));
            const u32 acting = __ballot_sync(ALL_LANES, open && (merges || holds));
            const int turn = acting ? __ffs(acting) - 1 : WARP;
            if (open && lane <= turn) {
                window.fate[item] = merges ? SETTLED : fate;
                open = false;
            }
            if (!acting) break;

            const bool keeps_a = merges ? abs(a.size) >= abs(b.size) : changes_a;
            Region kept = keeps_a ? a : b;
            int gone = merges ? (keeps_a ? b.root : a.root) : kept.root;
            if (!merges) {
                kept.size = -kept.size;
            } else if (rule.live(kept, weight)) {  // a large region is shared between clusters, and stays as it is
                kept.size = a.size + b.size;
                if (!rule.min_size) kept.limit = weight + rule.threshold(kept.size);
            }
            gone = __shfl_sync(ALL_LANES, gone, turn);
            kept.root = __shfl_sync(ALL_LANES, kept.root, turn);
            kept.size = __shfl_sync(ALL_LANES, kept.size, turn);
            kept.limit = __shfl_sync(ALL_LANES, kept.limit, turn);
            if (lane == 0) {  // one writer keeps the stores in order; a large region gets the values that it had
                forest.parent[gone] = kept.root;
                forest.size[kept.root] = kept.size;
                forest.limit[kept.root] = kept.limit;
            }
            if (a.root == gone || a.root == kept.root) a = kept;
            if (b.root == gone || b.root == kept.root) b = kept;
        }
        __syncwarp();
    }
}

__device__ void merge_clusters(const Window& window, const Rule& rule, const Forest& forest, const Scratch& scratch) {
    __shared__ int starts[MAX_BLOCKS + 1];
    __shared__ int short_queue[SHARED_QUEUE];
    deal(window, scratch);
    grid_barrier(scratch.arrivals);

    place_queues(scratch.load, starts);
    for (i64 item = thread_index(); item < window.length; item += thread_count()) {
        if (window.fate[item] != UNDECIDED) continue;
        scratch.queues[starts[scratch.dealt[item]] + scratch.ticket[item]] = (int)item;
        forget_clusters(scratch, item);
    }
    grid_barrier(scratch.arrivals);

    if (threadIdx.x == 0) scratch.load[blockIdx.x] = 0;
    const int length = starts[blockIdx.x + 1] - starts[blockIdx.x];
    int* queue = scratch.queues + starts[blockIdx.x];
    if (length <= SHARED_QUEUE) {
        for (int at = threadIdx.x; at < length; at += BLOCK) short_queue[at] = queue[at];
        queue = short_queue;
        __syncthreads();
    }
    sort_queue(queue, length);
    if (threadIdx.x < WARP) merge_queue(queue, length, window, rule, forest, scratch);
}

extern "C" __global__ void __launch_bounds__(BLOCK, BLOCKS_PER_SM)
merge_edges(i64 count, const int* ends, const double* weights, const i64* order, double scale, i64 min_size,
            const double* table, i64 entries, i64 nodes, int* parent, int* size, double* limit, i64 span, int* memory,
            u8* fate) {
    const Rule rule = {scale, min_size, table, entries};
    const Forest forest = {parent, size, limit};
    const Scratch scratch(memory, span);
    for (i64 node = thread_index(); node < nodes; node += thread_count()) scratch.cluster[node] = (int)node;

    for (i64 start = 0; start < count;) {
        Window window = {ends, weights, order + start, fate + start, (int)min(span, count - start)};
        if (!min_size && start + window.length < count) window.trim_ties();
        grid_barrier(scratch.arrivals);
        filter(window, rule, forest, scratch);
        grid_barrier(scratch.arrivals);
        const bool is_flat = !min_size && window.weight(0) == window.weight(window.length - 1);
        if (is_flat) merge_ties(window, rule, forest, scratch);
        else merge_clusters(window, rule, forest, scratch);
        start += window.length;
    }
}
