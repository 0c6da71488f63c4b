// union_find.cuh: a disjoint-set forest that many threads search and join at once. A root is its own parent.
#pragma once
#include "prelude.cuh"

// Halves the path as it goes. That is safe beside other threads: it only ever gives a node that is
// not a root one of its own ancestors.
__device__ inline int find_root(volatile int* parent, int node) {
    int above = parent[node];
    while (above != node) {
        const int next = parent[above];
        if (next == above) return above;
        parent[node] = next;
        node = next;
        above = parent[node];
    }
    return node;
}

// A fixed shuffle of the node numbers.
__device__ __forceinline__ u32 scramble(int node) { return (u32)node * 2654435761u; }

// Joins two sets. Parents fall in scrambled order, so no cycle can form and trees stay shallow on a grid.
__device__ inline void unite(int* parent, int a, int b) {
    while (true) {
        a = find_root(parent, a);
        b = find_root(parent, b);
        if (a == b) return;
        const bool a_stays = scramble(a) < scramble(b);
        const int stays = a_stays ? a : b, goes = a_stays ? b : a;
        // Atomic: another thread may have given `goes` a parent since it was found. Then try again.
        if (atomicCAS(&parent[goes], goes, stays) == goes) return;
    }
}
