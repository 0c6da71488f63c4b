// scheduler.cpp: runs the CUDA threads of one launch as coroutines, in seeded random order.
// Kernels are compiled with sanitizer instrumentation but linked to the hooks at the end of this file,
// so every access to global or shared memory is checked and is a chance to switch threads.
#define EMU_SCHEDULER
#include "shim.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <numeric>
#include <vector>

using emu::ull;
extern "C" { uint3 threadIdx, blockIdx, blockDim, gridDim; }

// These are null unless AddressSanitizer's library is loaded.
extern "C" [[gnu::weak]] void* __asan_region_is_poisoned(ull address, ull size);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(ull address, ull size);

namespace {
constexpr ull STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10;
constexpr ull RESIDENT_BLOCKS = 3;   // of an ordinary launch
constexpr ull MAX_IDLE = 100000000;  // reads with no write or exit among them; a sleep counts as SLEEP_COST
constexpr ull SLEEP_COST = 100;
constexpr int MAX_SECONDS = 300;
constexpr unsigned char GARBAGE = 0xA5;

struct Range {
    ull start, size;
    bool holds(ull address, ull bytes) const { return address - start < size && bytes <= size - (address - start); }
};
enum State { READY, AT_BARRIER, AT_WARP_OP, DONE };
struct Block;

struct Thread {
    jmp_buf* resume;
    Block* block;
    Range stack;
    uint3 index;
    int rank, line, source_lane;
    State state;
    emu::WarpOp op;
    unsigned mask;
    ull value, result;
    jmp_buf paused, start;
};

struct Block {
    uint3 index;
    Thread** threads;
    std::vector<Thread*> ready;  // leaves out the running thread and the parked ones
    std::vector<unsigned char> shared;
    unsigned warp_waiters[32];
    int alive, arrived, votes, barrier_line;
};

std::vector<Thread*> pool;  // threads and their stacks outlive launches
std::vector<Block> blocks;
Thread* current;
Block* shared_owner;
jmp_buf host;
char error[512];

const emu::Kernel* kernel;
void** args;
const Range* arrays;  // one a parameter, empty for scalars
int arg_count, block_size;
Range shared, image;  // the module's TLS segment, and its constants and __device__ variables
ull block_count, blocks_started, next_block, block_step;
ull random_state, countdown, max_run, idle, switches;
time_t deadline;

// The C library's own. AddressSanitizer's takes the frames that it leaves for dead, and drops their red zones.
const auto plain_longjmp = (void (*)(jmp_buf, int))dlsym(dlopen(LIBC_SO, RTLD_LAZY), "_longjmp");

[[noreturn]] void jump(jmp_buf to) {
    plain_longjmp(to, 1);
    __builtin_unreachable();
}

ull random_below(ull bound) {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return (random_state >> 32) * bound >> 32;
}

uint3 unravel(ull rank, uint3 shape) {
    return {unsigned(rank % shape.x), unsigned(rank / shape.x % shape.y), unsigned(rank / shape.x / shape.y)};
}

[[noreturn]] void fail(const char* format, ...) {
    const uint3 b = current->block->index, t = current->index;
    const int used = sprintf(error, "block (%u, %u, %u), thread (%u, %u, %u): ", b.x, b.y, b.z, t.x, t.y, t.z);
    va_list values;
    va_start(values, format);
    vsnprintf(error + used, sizeof error - used, format, values);
    va_end(values);
    jump(host);
}

void wake(Thread* thread) {
    thread->state = READY;
    thread->block->ready.push_back(thread);
}

void start_block(Block& block) {
    block.index = unravel(next_block, gridDim);
    next_block = (next_block + block_step) % block_count;
    ++blocks_started;
    block.alive = block_size;
    block.arrived = block.votes = 0;
    memset(block.warp_waiters, 0, sizeof block.warp_waiters);
    block.shared.assign(shared.size, GARBAGE);
    if (shared_owner == &block) shared_owner = nullptr;
    for (int rank = 0; rank < block_size; ++rank) {
        block.threads[rank]->resume = &block.threads[rank]->start;
        wake(block.threads[rank]);
    }
}

// Called when no thread can run: either all have returned, or the rest wait for ever.
[[noreturn]] void end_launch() {
    for (Block& block : blocks) {
        for (int rank = 0; rank < block_size; ++rank) {
            current = block.threads[rank];
            if (current->state == AT_WARP_OP)
                fail("deadlock at line %d: not every lane of mask 0x%08x reaches this warp operation",
                     current->line, current->mask);
        }
    }
    for (Block& block : blocks) {
        for (int rank = 0; rank < block_size; ++rank) {
            current = block.threads[rank];
            if (current->state == AT_BARRIER)
                fail("deadlock at line %d: %d of %d threads reach this barrier, and %d have returned",
                     block.barrier_line, block.arrived, block_size, block_size - block.alive);
        }
    }
    jump(host);
}

// Changing blocks copies shared memory, so the more there is of it, the longer a block keeps its turn.
[[noreturn]] void run_next(bool leave_block) {
    Block* block = shared_owner;
    if (leave_block || !block || block->ready.empty() || random_below(2 + shared.size / 64) == 0) {
        ull slot = random_below(blocks.size());
        for (ull tried = 0; blocks[slot].ready.empty(); slot = (slot + 1) % blocks.size())
            if (++tried == blocks.size()) end_launch();
        block = &blocks[slot];
    }
    if (block != shared_owner) {
        if (shared_owner) memcpy(shared_owner->shared.data(), (void*)shared.start, shared.size);
        memcpy((void*)shared.start, block->shared.data(), shared.size);
        shared_owner = block;
        blockIdx = block->index;
    }
    Thread*& chosen = block->ready[random_below(block->ready.size())];
    current = chosen;
    chosen = block->ready.back();
    block->ready.pop_back();
    threadIdx = current->index;
    countdown = 1 + random_below(max_run);
    jump(*current->resume);
}

void pause_as(State state, bool leave_block = false) {
    if (idle > MAX_IDLE) fail("deadlock: threads spin, and none writes to memory");
    if (++switches % 65536 == 0 && time(nullptr) > deadline) fail("still running after %d s", MAX_SECONDS);
    current->state = state;
    if (state == READY) wake(current);
    current->resume = &current->paused;
    if (!_setjmp(current->paused)) run_next(leave_block);
}

// Each jump to `start` runs one CUDA thread. Only the first entry goes through ucontext, which makes system calls.
void thread_main() {
    if (!_setjmp(current->start)) jump(host);
    kernel->call(args);
    current->state = DONE;
    idle = 0;
    if (--current->block->alive == 0 && blocks_started < block_count) start_block(*current->block);
    run_next(false);
}

bool grow_pool() {
    char* memory = (char*)mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE)) return false;
    pool.push_back(current = new Thread());
    current->stack = {ull(memory + GUARD_BYTES), STACK_BYTES};
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = memory + GUARD_BYTES;
    context.uc_stack.ss_size = STACK_BYTES - pool.size() % 251 * 320;  // staggered, to spread over the cache's sets
    context.uc_link = nullptr;
    makecontext(&context, thread_main, 0);
    if (!_setjmp(host)) setcontext(&context);
    return true;
}

int find_module(dl_phdr_info* info, size_t, void*) {
    image = {info->dlpi_addr, 0};
    for (int i = 0; i < info->dlpi_phnum; ++i) {
        const auto& segment = info->dlpi_phdr[i];
        if (segment.p_type == PT_LOAD) image.size = segment.p_vaddr + segment.p_memsz;
        if (segment.p_type == PT_TLS) shared = {ull(info->dlpi_tls_data), segment.p_memsz};
    }
    return info->dlpi_addr && image.holds(ull(kernel), 1);
}

[[noreturn]] void fail_out_of_bounds(ull address, ull size, bool write) {
    const char* verb = write ? "write" : "read";
    int nearest = -1;
    ull least = 1 << 20;
    for (int i = 0; i < arg_count; ++i) {
        const ull end = arrays[i].start + arrays[i].size;
        const ull gap = address < arrays[i].start ? arrays[i].start - address : address > end ? address - end : 0;
        if (kernel->signature[2 * i] == 'p' && gap < least) least = gap, nearest = i;
    }
    if (nearest < 0) fail("out-of-bounds %s of %llu bytes at 0x%llx, far from every argument", verb, size, address);
    fail("out-of-bounds %s of %llu bytes at byte %lld of argument %d, which has %llu bytes", verb, size,
         emu::ll(address - arrays[nearest].start), nearest, arrays[nearest].size);
}

inline void visit(ull address, ull size, ull alignment, bool write) {
    if (__asan_region_is_poisoned && __asan_region_is_poisoned(address, size))
        fail("out-of-bounds %s of %llu bytes, in a red zone of AddressSanitizer", write ? "write" : "read", size);
    if (current->stack.holds(address, size)) return;
    bool inside = shared.holds(address, size);
    for (int i = 0; !inside && i < arg_count; ++i) inside = arrays[i].holds(address, size);
    if (!inside && !image.holds(address, size)) {
        for (const uint3* built_in : {&threadIdx, &blockIdx, &blockDim, &gridDim})  // AddressSanitizer hooks these too
            if (Range{ull(built_in), sizeof(uint3)}.holds(address, size)) return;
        fail_out_of_bounds(address, size, write);
    }
    if (address & (alignment - 1)) fail("misaligned access of %llu bytes at 0x%llx", size, address);
    ++idle;
    if (--countdown == 0) pause_as(READY);
}
}  // namespace

void emu::access(const volatile void* address, ull size, bool write) { visit(ull(address), size, size, write); }
void emu::note_progress() { idle = 0; }
int emu::lane() { return current->rank % 32; }

void emu::sleep() {
    idle += SLEEP_COST;
    pause_as(READY, true);
}

int emu::barrier(int line, bool predicate) {
    Block& block = *current->block;
    if (block.arrived && line != block.barrier_line)
        fail("deadlock: the block is split between the barriers at lines %d and %d", block.barrier_line, line);
    block.barrier_line = line;
    block.votes += predicate;
    const bool last = ++block.arrived == block_size;
    if (last) {
        for (int rank = 0; rank < block_size; ++rank) {
            block.threads[rank]->result = block.votes;
            if (block.threads[rank] != current) wake(block.threads[rank]);
        }
        block.arrived = block.votes = 0;
    }
    pause_as(last ? READY : AT_BARRIER);
    return current->result;
}

// The last lane to arrive works out the results of all.
ull emu::warp_op(int line, WarpOp op, unsigned mask, ull value, int source_lane) {
    Thread& self = *current;
    if (!(mask >> lane() & 1)) fail("line %d: lane %d is missing from its own mask 0x%08x", line, lane(), mask);
    const int first = self.rank - lane();
    if (block_size - first < 32) mask &= (1u << (block_size - first)) - 1;
    self.line = line, self.op = op, self.mask = mask, self.value = value, self.source_lane = source_lane;

    Thread** lanes = self.block->threads + first;
    const auto each_lane = [&](auto action) {
        for (unsigned rest = mask; rest; rest &= rest - 1) action(*lanes[__builtin_ctz(rest)], rest & -rest);
    };
    unsigned& waiters = self.block->warp_waiters[first / 32];
    waiters |= 1u << lane();
    bool complete = (waiters & mask) == mask;
    if (complete) each_lane([&](Thread& other, unsigned) { complete &= other.op == op && other.mask == mask; });
    if (!complete) {
        pause_as(AT_WARP_OP);
        return self.result;
    }
    waiters &= ~mask;
    unsigned ballot = 0;
    each_lane([&](Thread& other, unsigned bit) { ballot |= other.value ? bit : 0; });
    each_lane([&](Thread& thread, unsigned) {
        thread.result = op == BALLOT ? ballot : 0;
        if (op == SHUFFLE)
            thread.result = mask >> thread.source_lane & 1 ? lanes[thread.source_lane]->value : ~0ull / 255 * GARBAGE;
        if (op == MATCH)
            each_lane([&](Thread& other, unsigned bit) { thread.result |= other.value == thread.value ? bit : 0; });
        if (&thread != &self) wake(&thread);
    });
    pause_as(READY);
    return self.result;
}

// Returns null, or what went wrong. `shape` holds the grid's dimensions and then the block's.
extern "C" const char* emu_launch(const emu::Kernel* entry, const uint3* shape, int count, void** values,
                                  const ull* ranges, int cooperative, ull seed) {
    kernel = entry, gridDim = shape[0], blockDim = shape[1];
    arg_count = count, args = values, arrays = (const Range*)ranges;
    block_size = blockDim.x * blockDim.y * blockDim.z;
    block_count = ull(gridDim.x) * gridDim.y * gridDim.z;
    kernel->touch_shared();
    dl_iterate_phdr(find_module, nullptr);

    random_state = seed;
    max_run = 4 << 2 * random_below(3);  // some launches interleave finely, others let a thread get far ahead
    next_block = random_below(block_count);
    for (block_step = 1 + random_below(block_count); std::gcd(block_step, block_count) != 1;) ++block_step;
    blocks_started = idle = error[0] = 0;
    shared_owner = nullptr;
    deadline = time(nullptr) + MAX_SECONDS;

    blocks.resize(cooperative || block_count < RESIDENT_BLOCKS ? block_count : RESIDENT_BLOCKS);
    while (pool.size() < blocks.size() * block_size)
        if (!grow_pool()) return "no memory for the threads' stacks";
    Thread** threads = pool.data();
    for (Block& block : blocks) {
        block.threads = threads;
        block.ready.clear();
        for (int rank = 0; rank < block_size; ++rank, ++threads)
            (*threads)->block = &block, (*threads)->rank = rank, (*threads)->index = unravel(rank, blockDim);
        start_block(block);
    }
    if (!_setjmp(host)) run_next(true);
    if (error[0] && __asan_unpoison_memory_region)  // these threads' frames never return
        for (Thread* thread : pool) __asan_unpoison_memory_region(thread->stack.start, thread->stack.size);
    return error[0] ? error : nullptr;
}

// The calls that -fsanitize=thread,bounds,integer-divide-by-zero inserts, and the linker's names for those of
// -fsanitize=address.
#define HOOKS(size)                                                                                \
    void __tsan_read##size(void* p) { visit(ull(p), size, size < 8 ? size : 8, false); }           \
    void __tsan_write##size(void* p) { idle = 0, visit(ull(p), size, size < 8 ? size : 8, true); } \
    void __wrap___asan_load##size(void* p) { __tsan_read##size(p); }                               \
    void __wrap___asan_store##size(void* p) { __tsan_write##size(p); }
struct Location { const char* file; unsigned line, column; };
extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void* p, long size) { visit(ull(p), size, 1, false); }
void __tsan_write_range(void* p, long size) { idle = 0, visit(ull(p), size, 1, true); }
void __wrap___asan_loadN(void* p, long size) { __tsan_read_range(p, size); }
void __wrap___asan_storeN(void* p, long size) { __tsan_write_range(p, size); }
void __tsan_init() {}
void __ubsan_handle_out_of_bounds(void* where, void* index) {
    fail("line %u: out-of-bounds index %d into a shared or local array", ((Location*)where)->line, int(ull(index)));
}
void __ubsan_handle_divrem_overflow(void* where, void*, void*) {
    fail("line %u: integer division by zero", ((Location*)where)->line);
}
}
