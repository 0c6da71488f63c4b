// merge_forest.cuh: the merge's own copy of a forest. Sorted edges reach nodes in no order, so each visit costs a trip
// to memory, and all that is known of a node is kept in one place.
//
// The roots form a second forest, whose trees are *clusters*. Between windows, each root is a cluster by itself.
// Threads may read a link that another has just replaced. That is safe, as a link only ever moves to an ancestor.
#pragma once
#include "merge_rule.cuh"
#include "union_find.cuh"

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

    // Halves the path as it goes.
    __device__ Root root_of(int index) const {
        Node node = nodes[index];
        while (node.above >= 0) {
            const Node parent = nodes[node.above];
            if (parent.above < 0) return {node.above, {parent.size, parent.limit}};
            index = nodes[index].above = parent.above;
            node = nodes[index];
        }
        return {index, {node.size, node.limit}};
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
