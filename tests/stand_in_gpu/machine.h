/* Runs a kernel's threads one at a time, each as far as its next barrier, in an order that is shuffled every time.
   The kernel defines REGISTERS and LOCAL_BYTES before it includes this, and `resume` after. */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8, b8, pred;
typedef uint16_t u16, b16;
typedef uint32_t u32, b32;
typedef uint64_t u64, b64;
typedef unsigned __int128 u128;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

typedef union {
    u64 u64, b64; u32 u32, b32; u16 u16, b16; u8 u8, b8, pred;
    s64 s64; s32 s32; s16 s16; s8 s8;
    f64 f64; f32 f32;
} Register;

typedef struct {
    Register registers[REGISTERS];
    _Alignas(64) u8 local[LOCAL_BYTES];
    int barrier; /* the number of the one that it waits at, or STARTING, or FINISHED */
} Thread;

typedef struct { u32 tid, ntid, ctaid, nctaid; } Position;

enum { STARTING = 0, FINISHED = -1 };
enum { INVALID_VALUE = 1, MISALIGNED_ADDRESS = 716, LAUNCH_FAILED = 719 }; /* as CUDA numbers them */

static int status;

static int resume(Register *r, u8 *local, int barrier, Position at, void **arguments);

static void *aligned(u64 address, int bytes) {
    if (address % bytes) status = MISALIGNED_ADDRESS;
    return (void *)address;
}

/* A float as an integer: the nearest that the type can hold, and 0 for NaN. */
static s128 saturated(f64 x, s128 low, s128 high) {
    return isnan(x) ? 0 : x <= low ? low : x >= high ? high : (s128)x;
}

/* Each nibble of `choices` picks one of the eight bytes, or with its top bit set, that byte's sign. */
static u32 permuted(u64 bytes, u32 choices) {
    u32 result = 0;
    for (int k = 0; k < 4; k++, choices >>= 4) {
        s8 byte = bytes >> 8 * (choices & 7);
        result |= (u32)(u8)(choices & 8 ? byte >> 7 : byte) << 8 * k;
    }
    return result;
}

static void shuffle(int *order, int count) {
    for (int i = 0; i < count; i++) {
        int j = rand() % (i + 1);
        order[i] = order[j];
        order[j] = i;
    }
}

static void run_block(Thread *threads, Position at, void **arguments) {
    int order[1024];
    for (int i = 0; i < at.ntid; i++) threads[i].barrier = STARTING;
    while (threads[0].barrier != FINISHED && !status) {
        shuffle(order, at.ntid);
        for (int i = 0; i < at.ntid; i++) {
            at.tid = order[i];
            Thread *thread = threads + at.tid;
            thread->barrier = resume(thread->registers, thread->local, thread->barrier, at, arguments);
            if (thread->barrier != threads[order[0]].barrier) status = LAUNCH_FAILED; /* a GPU might hang */
        }
    }
}

int launch(int blocks, int threads_in_block, void **arguments) {
    if (blocks < 1 || threads_in_block < 1 || threads_in_block > 1024) return INVALID_VALUE;
    Thread *threads = aligned_alloc(64, threads_in_block * sizeof(Thread));
    memset(threads, 0xA5, threads_in_block * sizeof(Thread)); /* registers do not start at zero */
    status = 0;
    srand(threads_in_block + blocks);
    for (int block = blocks - 1; block >= 0; block--) {
        run_block(threads, (Position){0, threads_in_block, block, blocks}, arguments);
    }
    free(threads);
    return status;
}
