// shim.h: CUDA's keywords and intrinsics for g++, on top of scheduler.cpp.
// It includes no header, so a kernel sees no more of the C library than it does under NVRTC.
#pragma once

struct uint3 { unsigned x, y, z; };

namespace emu {
using ll = long long;
using ull = unsigned long long;
enum WarpOp { SYNCWARP, SHUFFLE, BALLOT, MATCH };

// What a module exports for each kernel.
struct Kernel {
    void (*call)(void** args);
    const char* signature;  // two bytes a parameter: NumPy's kind ('p' for a pointer), then its size
    int max_threads;
    void* (*touch_shared)();
};

void access(const volatile void* address, ull size, bool write);  // checks bounds, and may switch threads
void note_progress();
void sleep();
int barrier(int line, bool predicate);  // returns the number of true predicates
ull warp_op(int line, WarpOp op, unsigned mask, ull value, int source_lane);
int lane();
}  // namespace emu

#ifndef EMU_SCHEDULER
// The scheduler rewrites these at each switch. To one CUDA thread they are constants.
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;
using size_t = decltype(sizeof 0);

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
// This gathers all shared variables, those of templates too, in the module's TLS segment.
// The scheduler keeps a copy of the segment for each block and swaps them.
#define __shared__ thread_local

#define EMU_UNHOOKED __attribute__((no_sanitize("thread", "address"), noinline))
#define EMU_LINE int line = __builtin_LINE()

namespace emu {
template <class To, class From> To bits(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

template <class T> constexpr char kind = __is_class(T) ? 'V' : '?';
template <class T> constexpr char kind<T*> = 'p';
#define EMU_KIND(T, letter) template <> constexpr char kind<T> = letter;
EMU_KIND(bool, 'b') EMU_KIND(float, 'f') EMU_KIND(double, 'f') EMU_KIND(char, 'i')
EMU_KIND(signed char, 'i') EMU_KIND(short, 'i') EMU_KIND(int, 'i') EMU_KIND(long, 'i') EMU_KIND(ll, 'i')
EMU_KIND(unsigned char, 'u') EMU_KIND(unsigned short, 'u') EMU_KIND(unsigned, 'u')
EMU_KIND(unsigned long, 'u') EMU_KIND(ull, 'u')

template <auto kernel> struct Entry;
template <class... Params, void (*kernel)(Params...)> struct Entry<kernel> {
    template <size_t... I> EMU_UNHOOKED static void unpack(void** args) { kernel(*(Params*)args[I]...); }
    static constexpr void (*call)(void**) = unpack<__integer_pack(sizeof...(Params))...>;
    static constexpr struct { char kind, size; } signature[] = {{kind<Params>, char(sizeof(Params))}..., {0, 0}};
};

// The loader allocates a TLS segment at its first use.
static void* touch_shared() {
    static thread_local char anchor;
    return &anchor;
}
constexpr int first(int value, int = 0, int = 0) { return value; }
}  // namespace emu

#define EMU_EXPORT(name, ...)                                                                 \
    extern "C" __attribute__((visibility("default"))) const emu::Kernel emu_kernel_##name = { \
        emu::Entry<name>::call, &emu::Entry<name>::signature[0].kind, emu::first(__VA_ARGS__), emu::touch_shared};

// Barriers and fences. Memory is sequentially consistent here, so a fence only restrains the compiler.
inline void __syncthreads(EMU_LINE) { emu::barrier(line, false); }
inline int __syncthreads_count(int predicate, EMU_LINE) { return emu::barrier(line, predicate); }
inline int __syncthreads_or(int predicate, EMU_LINE) { return emu::barrier(line, predicate) != 0; }
inline int __syncthreads_and(int predicate, EMU_LINE) { return emu::barrier(line, !predicate) == 0; }
inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __nanosleep(unsigned) { emu::sleep(); }

// Warps
inline void __syncwarp(unsigned mask = ~0u, EMU_LINE) { emu::warp_op(line, emu::SYNCWARP, mask, 0, 0); }
inline unsigned __activemask() { return 1u << emu::lane(); }  // no convergence is promised, so none is given
inline unsigned __ballot_sync(unsigned mask, int predicate, EMU_LINE) {
    return emu::warp_op(line, emu::BALLOT, mask, predicate != 0, 0);
}
inline int __any_sync(unsigned mask, int predicate, EMU_LINE) { return __ballot_sync(mask, predicate, line) != 0; }
inline int __all_sync(unsigned mask, int predicate, EMU_LINE) { return __ballot_sync(mask, !predicate, line) == 0; }

#define EMU_SHUFFLE(T, name, Offset, source)                                                       \
    inline T name(unsigned mask, T value, Offset offset, int width = 32, EMU_LINE) {               \
        const int lane = emu::lane(), base = lane & -width, wanted = source;                       \
        const int from = wanted < base || wanted >= base + width ? lane : wanted;                  \
        return emu::bits<T>(emu::warp_op(line, emu::SHUFFLE, mask, emu::bits<emu::ull>(value), from)); \
    }
#define EMU_WARP(T)                                                                \
    EMU_SHUFFLE(T, __shfl_sync, int, base + (offset & (width - 1)))                \
    EMU_SHUFFLE(T, __shfl_up_sync, unsigned, lane - offset)                        \
    EMU_SHUFFLE(T, __shfl_down_sync, unsigned, lane + offset)                      \
    EMU_SHUFFLE(T, __shfl_xor_sync, int, lane ^ offset)                            \
    inline unsigned __match_any_sync(unsigned mask, T value, EMU_LINE) {           \
        return emu::warp_op(line, emu::MATCH, mask, emu::bits<emu::ull>(value), 0); \
    }
EMU_WARP(int) EMU_WARP(unsigned) EMU_WARP(long) EMU_WARP(unsigned long)
EMU_WARP(emu::ll) EMU_WARP(emu::ull) EMU_WARP(float) EMU_WARP(double)

// Atomics, for CUDA's types only. Threads may switch before one, never inside it.
#define EMU_ATOMIC(T, name, result, ...)                                 \
    EMU_UNHOOKED inline T name(T* address, ##__VA_ARGS__, T value) {     \
        emu::access(address, sizeof(T), true);                           \
        const T old = *address;                                          \
        if ((*address = (result)) != old) emu::note_progress();          \
        return old;                                                      \
    }
#define EMU_ORDER_AND_BITS(T)                                                                         \
    EMU_ATOMIC(T, atomicMin, value < old ? value : old) EMU_ATOMIC(T, atomicMax, value > old ? value : old) \
    EMU_ATOMIC(T, atomicAnd, old & value) EMU_ATOMIC(T, atomicOr, old | value) EMU_ATOMIC(T, atomicXor, old ^ value)
#define EMU_ADD(T) EMU_ATOMIC(T, atomicAdd, old + value)
#define EMU_SUB(T) EMU_ATOMIC(T, atomicSub, old - value)
#define EMU_EXCH(T) EMU_ATOMIC(T, atomicExch, value)
#define EMU_CAS(T) EMU_ATOMIC(T, atomicCAS, old == expected ? value : old, T expected)
EMU_ORDER_AND_BITS(int) EMU_ORDER_AND_BITS(unsigned) EMU_ORDER_AND_BITS(emu::ll) EMU_ORDER_AND_BITS(emu::ull)
EMU_ADD(int) EMU_ADD(unsigned) EMU_ADD(emu::ull) EMU_ADD(float) EMU_ADD(double)
EMU_SUB(int) EMU_SUB(unsigned)
EMU_EXCH(int) EMU_EXCH(unsigned) EMU_EXCH(emu::ull) EMU_EXCH(float)
EMU_CAS(int) EMU_CAS(unsigned) EMU_CAS(emu::ull) EMU_CAS(unsigned short)

// Loads and stores with cache hints
template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return __threadfence(), *address; }
template <class T, class Value> void __stcg(T* address, Value value) { *address = value, __threadfence(); }

// Bits
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(emu::ull x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(emu::ll x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(emu::ll x) { return x ? __builtin_clzll(x) : 64; }
inline double __longlong_as_double(emu::ll x) { return emu::bits<double>(x); }
inline emu::ll __double_as_longlong(double x) { return emu::bits<emu::ll>(x); }
inline float __int_as_float(int x) { return emu::bits<float>(x); }
inline int __float_as_int(float x) { return emu::bits<int>(x); }
inline float __uint_as_float(unsigned x) { return emu::bits<float>(x); }
inline unsigned __float_as_uint(float x) { return emu::bits<unsigned>(x); }

// Mathematics
#define EMU_UNARY(name)                                                \
    static inline double name(double x) { return __builtin_##name(x); } \
    static inline float name(float x) { return __builtin_##name##f(x); } \
    static inline float name##f(float x) { return __builtin_##name##f(x); }
#define EMU_BINARY(name)                                                             \
    static inline double name(double x, double y) { return __builtin_##name(x, y); } \
    static inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
    static inline float name##f(float x, float y) { return __builtin_##name##f(x, y); }
EMU_UNARY(sqrt) EMU_UNARY(cbrt) EMU_UNARY(exp) EMU_UNARY(exp2) EMU_UNARY(log) EMU_UNARY(log2) EMU_UNARY(fabs)
EMU_UNARY(floor) EMU_UNARY(ceil) EMU_UNARY(rint) EMU_UNARY(round) EMU_UNARY(trunc) EMU_UNARY(sin) EMU_UNARY(cos)
EMU_BINARY(fmin) EMU_BINARY(fmax) EMU_BINARY(pow) EMU_BINARY(fmod) EMU_BINARY(hypot) EMU_BINARY(atan2)
EMU_BINARY(copysign) EMU_BINARY(nextafter)
static inline emu::ll llrint(double x) { return __builtin_llrint(x); }
static inline emu::ll llabs(emu::ll x) { return x < 0 ? -x : x; }
static inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
static inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline emu::ll __double2ll_rn(double x) { return llrint(x); }
inline int __double2int_rn(double x) { return llrint(x); }

#define EMU_MIN_MAX(Result, A, B)                                               \
    inline Result min(A a, B b) { return (Result)b < (Result)a ? b : a; }       \
    inline Result max(A a, B b) { return (Result)b > (Result)a ? b : a; }
#define EMU_INTEGER(T)                                                                    \
    EMU_MIN_MAX(T, T, T) EMU_MIN_MAX(unsigned T, unsigned T, unsigned T)                  \
    EMU_MIN_MAX(unsigned T, T, unsigned T) EMU_MIN_MAX(unsigned T, unsigned T, T)         \
    static inline T abs(T x) { return x < 0 ? -x : x; }
#define EMU_FLOAT(T, Other)                                               \
    inline T min(T a, T b) { return fmin(a, b); }                         \
    inline T max(T a, T b) { return fmax(a, b); }                         \
    inline double min(T a, Other b) { return __builtin_fmin(a, b); }      \
    inline double max(T a, Other b) { return __builtin_fmax(a, b); }      \
    static inline T abs(T x) { return fabs(x); }                          \
    static inline bool isfinite(T x) { return __builtin_isfinite(x); }    \
    static inline bool isinf(T x) { return __builtin_isinf(x); }          \
    static inline bool isnan(T x) { return __builtin_isnan(x); }
EMU_INTEGER(int) EMU_INTEGER(long) EMU_INTEGER(long long) EMU_FLOAT(float, double) EMU_FLOAT(double, float)

// Vectors
#define EMU_PAIR(T, name)                           \
    struct alignas(2 * sizeof(T)) name { T x, y; }; \
    inline name make_##name(T x, T y) { return {x, y}; }
EMU_PAIR(int, int2) EMU_PAIR(unsigned, uint2) EMU_PAIR(float, float2) EMU_PAIR(double, double2)
#endif
