// merge_forest.cuh: the merge's own copy of a forest. Sorted edges reach nodes in no order, so each visit costs a trip
// to memory, and all that is known of a node is kept in one place.
//
// The roots form a second forest, whose trees are *clusters*. Between windows, each root is a cluster by itself.
// Threads may read a link that another has just replaced. That is safe, as a link only ever moves to an ancestor.
#pragma once
#include "grid_barrier.cuh"
#include "merge_rule.cuh"
#include "union_find.cuh"

constexpr int AT_ONCE = 4;

struct __align__(16) Node {
    int above;  // its parent; or for a root, the complement of the next root up in its cluster, or of itself
    int size;
    double limit;
};

struct Root {
    int index;
    Region region;
};

struct Forest {
    Node* nodes;

    // The whole grid copies. Each thread loads several nodes before it stores any, to keep memory busy.
    __device__ void copy_in(i64 count, const int* parent, const int* size, const double* limit) const {
        for (i64 base = thread_index(); base < count; base += AT_ONCE * thread_count()) {
            Node some[AT_ONCE];
            for (int k = 0; k < AT_ONCE; ++k) {
                const i64 node = min(base + k * thread_count(), count - 1);
                some[k] = {parent[node] == node ? ~(int)node : parent[node], size[node], limit[node]};
            }
            for (int k = 0; k < AT_ONCE; ++k)
                if (const i64 node = base + k * thread_count(); node < count) nodes[node] = some[k];
        }
    }

    __device__ void copy_out(i64 count, int* parent, int* size, double* limit) const {
        for (i64 base = thread_index(); base < count; base += AT_ONCE * thread_count()) {
            Node some[AT_ONCE];
            for (int k = 0; k < AT_ONCE; ++k) some[k] = nodes[min(base + k * thread_count(), count - 1)];
            for (int k = 0; k < AT_ONCE; ++k) {
                const i64 node = base + k * thread_count();
                if (node >= count) return;
                parent[node] = some[k].above < 0 ? (int)node : some[k].above;
                size[node] = some[k].size, limit[node] = some[k].limit;
            }
        }
    }

    // Replaces two nodes by their roots, and shortens their paths. The two walks wait for memory side by side.
    __device__ void find(Root (&ends)[2]) const {
        Node found[2] = {nodes[ends[0].index], nodes[ends[1].index]};
        int below[2] = {-1, -1};
        while (max(found[0].above, found[1].above) >= 0) {
            for (int side = 0; side < 2; ++side) {
                const int above = found[side].above;
                if (above < 0) continue;
                if (below[side] >= 0) nodes[below[side]].above = above;
                below[side] = ends[side].index, ends[side].index = above;
                found[side] = nodes[above];
            }
        }
        for (int side = 0; side < 2; ++side) ends[side].region = {found[side].size, found[side].limit};
    }

    // Returns the root at the top of a root's cluster, and halves the path to it.
    __device__ int head_of(int root) const {
        for (int above; (above = ~nodes[root].above) != root;) {
            const int next = ~nodes[above].above;
            if (next == above) return above;
            nodes[root].above = ~next;
            root = next;
        }
        return root;
    }

    // Larger regions go above smaller ones. No cycle can form, and a region's neighbours do not compete to move it.
    __device__ void join_clusters(int a, int b) const {
        while ((a = head_of(a)) != (b = head_of(b))) {
            const int size_a = nodes[a].size, size_b = nodes[b].size;
            const int kept = (size_a != size_b ? size_a > size_b : scramble(a) < scramble(b)) ? a : b;
            const int goes = a ^ b ^ kept;
            // Atomic: another thread may have moved `goes` since it was found. Then go on from where it went.
            if ((b = ~atomicCAS(&nodes[goes].above, ~goes, ~kept)) == goes) return;
            a = kept;
        }
    }
};
