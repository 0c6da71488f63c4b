// merge_edges.cu: runs sorted edges through a merge rule, with the result of taking them one at a time.
//
// The edges go by in windows of at most `span`. In each window:
//   1. Filter, a thread an edge: settle the edges that can change no region. Link the regions that the others
//      may change into clusters. Clusters share no such region, so they are independent.
//   2. Deal: each cluster falls to one block. Each block sorts its own stretch of the window by where the edges fall.
//   3. Merge: each block collects what fell to it, stretch by stretch and so in order, for merge_batch.cuh.
// Under the paper's rule the order of equal weights is free, so a window of one weight merges whole clusters at once.
// That holds for any thresholds that are not negative: a merge leaves its region live at that weight.
//
// Threads: one cooperative launch for all windows, with a grid barrier between steps.
// Memory: ends is (edges, 2); order lists `count` edges, lightest first; fate is (count), in step with order.
//         table is (entries), or unused if entries is 0. parent, size and limit are (nodes), as in
//         stages/merging/forest.py. memory starts with a 0, and is divided as in Scratch.
#include "grid_barrier.cuh"
#include "merge_batch.cuh"

struct __align__(16) Survivor {
    int owner;    // the root of an end that the edge may change
    int partner;  // that of its other end
    double weight;
};

struct Scratch {
    u32* arrivals;        // (1), and padding
    Node* nodes;          // (nodes)
    Survivor* survivors;  // (span) by item
    Survivor* queue;      // (span) each stretch's survivors, by block
    int* items;           // (span) in step with the queue
    int* dealt;           // (span) the block that takes the edge
    int* ticket;          // (span) how many earlier edges of its stretch that block takes
    int* starts;          // (stretches, blocks + 1) where each block's edges start in the queue

    __device__ Scratch(int* memory, i64 span, i64 count)
        : arrivals((u32*)memory), nodes((Node*)memory + 1), survivors((Survivor*)(nodes + count)),
          queue(survivors + span), items((int*)(queue + span)), dealt(items + span), ticket(dealt + span),
          starts(ticket + span) {}
};

// A run of the sorted edges. Items count from its start.
struct Window {
    const int* ends;
    const double* weights;
    const i64* order;
    u8* fate;
    int length;

    __device__ double weight(int item) const { return weights[order[item]]; }
    __device__ int2 pair(int item) const { return ((const int2*)ends)[order[item]]; }
    __device__ int stretch() const { return (length + gridDim.x * BLOCK - 1) / (gridDim.x * BLOCK) * BLOCK; }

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

__device__ void filter(const Window& window, double lowest, const Rule& rule, const Forest& forest,
                       const Scratch& scratch) {
    int2 next = window.pair(min((int)thread_index(), window.length - 1));
    for (int item = thread_index(); item < window.length; item += thread_count()) {
        Root ends[2] = {{next.x, {}}, {next.y, {}}};
        if (item + thread_count() < window.length) next = window.pair(item + thread_count());
        forest.find(ends);
        const Root &a = ends[0], &b = ends[1];
        // A region that is live at the lowest weight may merge, and so be live again at any weight of the window.
        const bool changes_a = rule.changeable(a.region, lowest), changes_b = rule.changeable(b.region, lowest);
        u8 fate = a.index == b.index ? SETTLED : rule.judge(a.region, b.region, lowest);
        if (fate == DEFERRED && (changes_a || changes_b)) fate = UNDECIDED;
        window.fate[item] = fate;
        if (fate != UNDECIDED) continue;
        const Survivor survivor = {changes_a ? a.index : b.index, changes_a ? b.index : a.index, window.weight(item)};
        if (changes_a && changes_b) forest.join_clusters(a.index, b.index);
        scratch.survivors[item] = survivor;
    }
}

// Makes the head of a root's cluster its parent, unless the root is negative. The whole warp calls this.
__device__ void join_head(int root, const Forest& forest) {
    int head = root;
    for (int above; root >= 0 && (above = forest.nodes[head].above) != ~head;) head = above < 0 ? ~above : above;
    // Atomics: of all the edges at this root, one moves it; the cluster's sizes then add up in any order.
    const bool moves = head != root && forest.nodes[root].above < 0 && atomicExch(&forest.nodes[root].above, head) < 0;
    const u32 peers = lanes_with(moves ? head : -1);
    const int size = running_sum(peers, moves ? forest.nodes[root].size : 0);
    if (moves && !gap_to_next(peers)) atomicAdd(&forest.nodes[head].size, size);
}

// Every cluster becomes one region. Edges to waiting regions count as the last of the ties.
__device__ void merge_ties(const Window& window, double weight, const Rule& rule, const Forest& forest,
                           const Scratch& scratch) {
    for (int item = thread_index(); item - lane_index() < window.length; item += thread_count()) {
        const bool open = item < window.length && window.fate[item] == UNDECIDED;
        const bool merges = open && forest.nodes[scratch.survivors[item].partner].size > 0;
        if (open && !merges) window.fate[item] = DEFERRED;
        join_head(merges ? scratch.survivors[item].owner : -1, forest);
        join_head(merges ? scratch.survivors[item].partner : -1, forest);
    }
    grid_barrier(scratch.arrivals);
    for (int item = thread_index(); item < window.length; item += thread_count()) {
        const u8 fate = window.fate[item];
        if (fate != UNDECIDED && fate != DEFERRED) continue;
        const int2 pair = window.pair(item);
        Root ends[2] = {{pair.x, {}}, {pair.y, {}}};
        forest.find(ends);
        // Threads that reach the same root all store the same values, and most find them there already.
        if (fate == DEFERRED) {
            for (const Root& end : ends)
                if (end.region.size > 0) forest.nodes[end.index].size = -end.region.size;
        } else {
            const double limit = weight + rule.threshold(abs(ends[0].region.size));
            if (ends[0].region.limit != limit) forest.nodes[ends[0].index].limit = limit;
            window.fate[item] = SETTLED;
        }
    }
}

// A counting sort that keeps the order of each block's edges. `starts` is in shared memory.
__device__ void deal(const Window& window, const Forest& forest, const Scratch& scratch, int* starts) {
    const int begin = blockIdx.x * window.stretch(), end = min(begin + window.stretch(), window.length);
    if (begin >= end) return;
    for (int block = threadIdx.x; block < MAX_BLOCKS; block += BLOCK) starts[block] = 0;
    for (int item = begin + threadIdx.x; item - (int)threadIdx.x < end; item += BLOCK) {
        const bool open = item < end && window.fate[item] == UNDECIDED;
        int block = -1;
        if (open) block = (scramble(forest.head_of(scratch.survivors[item].owner)) >> 12) % gridDim.x;
        if (!__syncthreads_or(open)) continue;
        const u32 peers = lanes_with(block);
        int before = 0;
        for (int warp = 0; warp < WARPS; ++warp) {
            if (warp == warp_index() && lane_index() + 1 == __ffs(peers))
                before = starts[block], starts[block] = before + __popc(peers);
            __syncthreads();
        }
        before = __shfl_sync(ALL_LANES, before, max(__ffs(peers) - 1, 0)) + __popc(peers & ((1u << lane_index()) - 1));
        if (open) scratch.dealt[item] = block, scratch.ticket[item] = before;
    }
    counts_to_starts<MAX_BLOCKS>(starts);
    for (u32 block = threadIdx.x; block <= gridDim.x; block += BLOCK)
        scratch.starts[blockIdx.x * (gridDim.x + 1) + block] = begin + starts[block];
    for (int item = begin + threadIdx.x; item < end; item += BLOCK) {
        if (window.fate[item] != UNDECIDED) continue;
        const int place = begin + starts[scratch.dealt[item]] + scratch.ticket[item];
        scratch.queue[place] = scratch.survivors[item], scratch.items[place] = item;
    }
}

__device__ void merge_clusters(const Window& window, const Rule& rule, const Forest& forest, const Scratch& scratch) {
    __shared__ int starts[MAX_BLOCKS + 1], sources[MAX_BLOCKS];
    deal(window, forest, scratch, starts);
    grid_barrier(scratch.arrivals);

    const int stretches = (window.length - 1) / window.stretch() + 1;
    for (int stretch = threadIdx.x; stretch < MAX_BLOCKS; stretch += BLOCK) {
        const int place = stretch * (gridDim.x + 1) + blockIdx.x;
        sources[stretch] = stretch < stretches ? scratch.starts[place] : 0;
        starts[stretch] = stretch < stretches ? scratch.starts[place + 1] - sources[stretch] : 0;
    }
    counts_to_starts<MAX_BLOCKS>(starts);

    const auto place_of = [&](int turn) {
        if (turn >= starts[MAX_BLOCKS]) return -1;
        int stretch = 0;
        for (int step = MAX_BLOCKS / 2; step; step /= 2) stretch += starts[stretch + step] <= turn ? step : 0;
        return sources[stretch] + turn - starts[stretch];
    };
    int place = place_of(threadIdx.x);
    Survivor next = place < 0 ? Survivor{} : scratch.queue[place];
    for (int done = 0; done < starts[MAX_BLOCKS]; done += BLOCK) {
        const Survivor edge = next;
        const int item = place < 0 ? -1 : scratch.items[place];
        place = place_of(done + BLOCK + threadIdx.x);
        next = place < 0 ? Survivor{} : scratch.queue[place];  // it arrives while this batch is merged
        const u8 fate = merge_batch(rule, forest, edge.owner, edge.partner, edge.weight);
        if (item >= 0) window.fate[item] = fate;
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK, BLOCKS_PER_SM)
merge_edges(i64 count, const int* ends, const double* weights, const i64* order, double scale, i64 min_size,
            const double* table, i64 entries, i64 nodes, int* parent, int* size, double* limit, i64 span, int* memory,
            u8* fate) {
    const Rule rule = {scale, min_size, table, entries};
    const Scratch scratch(memory, span, nodes);
    const Forest forest = {scratch.nodes};
    forest.copy_in(nodes, parent, size, limit);

    for (i64 start = 0; start < count;) {
        Window window = {ends, weights, order + start, fate + start, (int)min(span, count - start)};
        if (!min_size && start + window.length < count) window.trim_ties();
        const double lowest = window.weight(0), highest = window.weight(window.length - 1);
        grid_barrier(scratch.arrivals);
        filter(window, lowest, rule, forest, scratch);
        grid_barrier(scratch.arrivals);
        if (!min_size && lowest == highest) merge_ties(window, lowest, rule, forest, scratch);
        else merge_clusters(window, rule, forest, scratch);
        start += window.length;
    }

    grid_barrier(scratch.arrivals);
    forest.copy_out(nodes, parent, size, limit);
}
