// merge_batch.cuh: a block takes BLOCK edges through a rule, with the result of taking them one at a time.
//
// The edges' regions are copied to shared memory, and then the edges go in rounds. In each, every region that may
// change finds its first open edge. An edge that is the first of both its regions has its turn.
//
// That alone would let a large region take in only one neighbour a round. So under the paper's rule, an edge that is
// the first of just one region *hangs* from the first edge of the other. The edges that hang from one merge, directly
// or not, make a *chain*: in their order, each adds one untouched region to the same growing one. A running sum gives
// every size and limit along the chain, and all of it merges at once, up to the first edge that is too heavy or that
// leads out of the chain. Chains at least halve in number each round, unless a region freezes.
//
// Threads: one per edge, in order. A thread also looks after the two slots in which it offers its edge's regions.
#pragma once
#include "lanes.cuh"
#include "merge_forest.cuh"

constexpr int SLOTS = 2 * BLOCK, TABLE_BITS = 10;

struct Batch {
    int table[1 << TABLE_BITS];  // the slots that are in use, hashed by root, or -1
    // By slot:
    double limit[SLOTS];
    int root[SLOTS], size[SLOTS];
    int into[SLOTS];   // the slot that this one has merged into, or itself
    int first[SLOTS];  // its first open edge, less BLOCK for each round so far, so that it needs no clearing
    // By edge:
    double weight[BLOCK];
    int hangs_from[BLOCK];
    int gained[BLOCK];  // at a chain's last edge in each warp: the size that the warp adds
    // By the edge at the top of a chain:
    int stop[BLOCK];    // the first edge that may not merge in this round
    int keeper[BLOCK];  // the slot of the growing region
    u8 opens[BLOCK][WARPS], closes[BLOCK][WARPS];  // its first and last lanes in each warp, from 1, or 0

    // Returns the one slot, of all that offer this slot's root, that stands for it.
    __device__ int enter(int slot) {
        for (u32 place = scramble(root[slot]) >> (32 - TABLE_BITS);; place = (place + 1) % (1 << TABLE_BITS)) {
            const int taken = atomicCAS(&table[place], -1, slot);  // Atomic: any of them will do.
            if (taken < 0) return slot;
            if (root[taken] == root[slot]) return taken;
        }
    }
};

__device__ __forceinline__ int top_of(const int* above, int item) {
    while (above[item] != item) item = above[item];
    return item;
}

// One end of a thread's edge, as a round finds it.
struct End {
    int slot;
    Region region;
    int first;  // the region's first open edge, or -1 if no edge can change the region
};

// Merges what can be merged of every chain. `pending` is false for an edge that is closed, or has just been refused
// or deferred. Returns whether this thread's edge has merged.
__device__ inline bool merge_chains(Batch& batch, const Rule& rule, bool pending, const End& a, const End& b) {
    const int me = threadIdx.x;
    const bool in_chain = pending && min(a.first, b.first) >= 0 && max(a.first, b.first) == me;
    const bool is_top = in_chain && a.first == b.first;
    batch.hangs_from[me] = in_chain ? min(a.first, b.first) : me;
    batch.stop[me] = is_top ? BLOCK : 0;
    batch.keeper[me] = a.slot;
    for (int warp = 0; warp < WARPS; ++warp) batch.opens[me][warp] = batch.closes[me][warp] = 0;
    __syncthreads();

    const int chain = pending && a.first >= 0 ? top_of(batch.hangs_from, a.first) : -1;
    const int other = pending && b.first >= 0 ? top_of(batch.hangs_from, b.first) : -1;
    // Atomics, here and below: a least value is the same in any order.
    if (chain != other && chain >= 0) atomicMin(&batch.stop[chain], me);
    if (chain != other && other >= 0) atomicMin(&batch.stop[other], me);
    const u32 peers = lanes_with(in_chain ? chain : -1);
    int size = running_sum(peers, (a.first == me ? a.region.size : 0) + (b.first == me ? b.region.size : 0));
    if (in_chain && !gap_to_next(peers)) {
        batch.gained[me] = size;
        batch.opens[chain][warp_index()] = __ffs(peers);
        batch.closes[chain][warp_index()] = lane_index() + 1;
    }
    __syncthreads();

    int next = gap_to_next(peers) ? me + gap_to_next(peers) : BLOCK;
    double limit = 0;
    if (in_chain) {
        for (int warp = 0; warp < WARPS; ++warp) {
            const int opens = batch.opens[chain][warp], closes = batch.closes[chain][warp];
            if (opens && warp < warp_index()) size += batch.gained[warp * WARP + closes - 1];
            if (opens && warp > warp_index()) next = min(next, warp * WARP + opens - 1);
        }
        limit = batch.weight[me] + rule.threshold(size);
        if (next < BLOCK && batch.weight[next] > limit) atomicMin(&batch.stop[chain], next);
    }
    __syncthreads();

    if (!in_chain || me >= batch.stop[chain]) return false;
    const int keeper = batch.keeper[chain];
    batch.into[b.first == me ? b.slot : a.slot] = keeper;
    if (next >= batch.stop[chain]) batch.size[keeper] = size, batch.limit[keeper] = limit;
    return true;
}

// A large region stays as it is, since other blocks may share it.
__device__ __forceinline__ void absorb(Batch& batch, const End& a, const End& b) {
    const bool keeps_a = abs(a.region.size) >= abs(b.region.size);
    const int kept = keeps_a ? a.slot : b.slot;
    batch.into[keeps_a ? b.slot : a.slot] = kept;
    if (a.first >= 0 && b.first >= 0) batch.size[kept] = a.region.size + b.region.size;
}

// Returns the fate of the edge between two slots, or SETTLED if it is not `open`.
__device__ inline u8 run_rounds(Batch& batch, const Rule& rule, bool open, int slot_a, int slot_b) {
    const int me = threadIdx.x;
    End ends[2] = {{slot_a, {}, -1}, {slot_b, {}, -1}};
    u8 fate = SETTLED;
    for (int claim = me;; claim -= BLOCK) {
        for (End& end : ends) end.slot = batch.into[end.slot];
        open = open && ends[0].slot != ends[1].slot;
        for (End& end : ends) {
            end.region = {batch.size[end.slot], batch.limit[end.slot]};
            end.first = open && rule.changeable(end.region, 0) ? 0 : -1;
            if (end.first >= 0) atomicMin(&batch.first[end.slot], claim);
        }
        if (!__syncthreads_or(open)) return fate;

        bool has_turn = open, frozen = false;
        for (End& end : ends) {
            if (end.first < 0) continue;
            end.first = batch.first[end.slot] & (BLOCK - 1);
            has_turn &= end.first == me;
            frozen |= !rule.live(end.region, batch.weight[end.first]);  // then no later edge can merge it either
        }
        const u8 verdict = frozen ? REFUSED : rule.judge(ends[0].region, ends[1].region, batch.weight[me]);
        if (frozen || (has_turn && verdict != UNDECIDED)) {
            fate = verdict, open = false;
            for (const End& end : ends)
                if (verdict == DEFERRED && end.first >= 0) batch.size[end.slot] = -end.region.size;
        }
        if (!rule.min_size) {
            open &= !merge_chains(batch, rule, open, ends[0], ends[1]);
        } else if (open && has_turn) {
            absorb(batch, ends[0], ends[1]);
            open = false;
        }
        __syncthreads();
    }
}

// Takes each thread's edge, between two nodes, and returns its fate. No other block may change their regions.
// Those regions leave their clusters.
__device__ inline u8 merge_batch(const Rule& rule, const Forest& forest, int node_a, int node_b, double weight) {
    __shared__ Batch batch;
    const int me = threadIdx.x;
    Root roots[2] = {{node_a, {}}, {node_b, {}}};
    if (node_a != node_b) forest.find(roots);
    const bool open = roots[0].index != roots[1].index;
    int slots[2] = {2 * me, 2 * me + 1};
    for (int side = 0; side < 2; ++side) {
        const int slot = slots[side];
        batch.root[slot] = roots[side].index, batch.into[slot] = slot, batch.first[slot] = BLOCK;
        batch.size[slot] = roots[side].region.size, batch.limit[slot] = roots[side].region.limit;
    }
    for (int place = me; place < 1 << TABLE_BITS; place += BLOCK) batch.table[place] = -1;
    batch.weight[me] = weight;
    if (!__syncthreads_or(open)) return SETTLED;

    for (int& slot : slots) slot = open ? batch.enter(slot) : slot;
    const u8 fate = run_rounds(batch, rule, open, slots[0], slots[1]);

    // A region that makes up most of its new one lends it its root, which keeps the forest shallow.
    for (int side = 0; side < 2; ++side) {
        const Region region = {roots[side].region.size, 0};
        const bool is_mine = open && slots[side] == 2 * me + side && rule.changeable(region, 0);
        const int slot = slots[side] = is_mine ? top_of(batch.into, slots[side]) : -1;
        if (is_mine && !rule.min_size && region.size > abs(batch.size[slot]) / 2) batch.root[slot] = roots[side].index;
    }
    __syncthreads();
    for (int side = 0; side < 2; ++side) {
        const int slot = slots[side], root = roots[side].index;
        if (slot < 0) continue;
        forest.nodes[root] = {batch.root[slot] == root ? ~root : batch.root[slot], batch.size[slot], batch.limit[slot]};
    }
    __syncthreads();
    return fate;
}
