// Blocks run one after another, and each thread of a block is a coroutine that runs until it must
// wait for others. Launches go through blocks and threads forwards or backwards, so that a missing
// barrier shows. All threads must reach each barrier, and all lanes each shuffle.

#include <setjmp.h>
#include <ucontext.h>

namespace standin {

Index threadIdx, blockIdx, blockDim, gridDim;

constexpr unsigned LANES = 32, MOST_THREADS = 1024, STACK_BYTES = 64 * 1024;

enum State { READY, AT_BARRIER, AT_SHUFFLE, DONE };

struct Thread {
    jmp_buf resume;
    char* stack;
    bool is_started;
    State state;
    int line;  // where it waits
    unsigned long long offered, received;
    unsigned partner, ballot;
};

static Thread threads[MOST_THREADS];
static jmp_buf scheduler;
static void (*call_kernel)(void**);
static void** arguments;

// Unlike swapcontext, these jumps make no system call.
__attribute__((noinline)) static void wait(State state, int line) {
    Thread& self = threads[threadIdx.x];
    self.state = state;
    self.line = line;
    if (!_setjmp(self.resume)) _longjmp(scheduler, 1);
}

static void thread_main() {
    for (;;) {
        call_kernel(arguments);
        wait(DONE, 0);
    }
}

__attribute__((noinline)) static void resume(unsigned index) {
    Thread& thread = threads[threadIdx.x = index];
    if (_setjmp(scheduler)) return;
    if (thread.is_started) _longjmp(thread.resume, 1);
    thread.is_started = true;
    if (!thread.stack) thread.stack = static_cast<char*>(__builtin_malloc(STACK_BYTES));
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = thread.stack;
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, thread_main, 0);
    setcontext(&context);
}

static bool all_wait_alike(const Thread* group, unsigned count) {
    for (unsigned i = 1; i < count; ++i)
        if (group[i].state != group->state || group[i].line != group->line) return false;
    return true;
}

// Runs a warp up to its next barrier, however far that takes it ahead of the others.
static const char* run_warp(unsigned first, bool backwards) {
    Thread* warp = threads + first;
    const unsigned count = blockDim.x - first < LANES ? blockDim.x - first : LANES;
    for (;;) {
        for (unsigned i = 0; i < count; ++i) resume(first + (backwards ? count - 1 - i : i));
        if (!all_wait_alike(warp, count)) return "some threads miss a barrier or shuffle";
        if (warp->state != AT_SHUFFLE) return nullptr;
        if (count < LANES) return "an incomplete warp shuffles";
        unsigned ballot = 0;
        for (unsigned i = 0; i < LANES; ++i) ballot |= unsigned(warp[i].offered & 1) << i;
        for (unsigned i = 0; i < LANES; ++i) {
            warp[i].received = warp[warp[i].partner].offered;
            warp[i].ballot = ballot;
        }
    }
}

static const char* run_block(bool backwards) {
    const unsigned warps = (blockDim.x + LANES - 1) / LANES;
    do {
        for (unsigned i = 0; i < warps; ++i)
            if (auto failure = run_warp((backwards ? warps - 1 - i : i) * LANES, backwards))
                return failure;
        if (!all_wait_alike(threads, blockDim.x)) return "some threads miss a barrier or shuffle";
    } while (threads->state != DONE);
    return nullptr;
}

const char* launch(void (*call)(void**), unsigned blocks, unsigned block_size, void** values,
                   bool backwards, char* shared, char* shared_end) {
    call_kernel = call;
    arguments = values;
    gridDim.x = blocks;
    blockDim.x = block_size;
    for (unsigned i = 0; i < blocks; ++i) {
        blockIdx.x = backwards ? blocks - 1 - i : i;
        __builtin_memset(shared, 0xff, shared_end - shared);
        if (auto failure = run_block(backwards)) {
            for (Thread& thread : threads) thread.is_started = false;
            return failure;
        }
    }
    return nullptr;
}

void barrier(int line) { wait(AT_BARRIER, line); }

unsigned long long exchange(unsigned mask, unsigned long long bits, unsigned partner, int line) {
    if (mask != ~0u || partner >= LANES) __builtin_abort();  // only whole warps are modelled
    Thread& self = threads[threadIdx.x];
    self.offered = bits;
    self.partner = partner;
    wait(AT_SHUFFLE, line);
    return self.received;
}

unsigned ballot(unsigned mask, bool vote, int line) {
    exchange(mask, vote, 0, line);
    return threads[threadIdx.x].ballot;
}

}  // namespace standin
