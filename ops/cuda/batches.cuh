// Several independent jobs in one launch. Each has the blocks from its `first_block` onwards, and
// the unused places at the end of the array hold zeros.

template <class Job, int CAPACITY>
__device__ inline const Job& job_of_block(const Job (&jobs)[CAPACITY]) {
    static_assert(CAPACITY <= 64);
    int index = 0;
#pragma unroll
    for (int step = 32; step > 0; step /= 2)
        if (index + step < CAPACITY && unsigned(jobs[index + step].first_block - 1) < blockIdx.x)
            index += step;
    return jobs[index];
}

// This thread's number among those of its job.
template <class Job>
__device__ inline int thread_in(const Job& job) {
    return (blockIdx.x - job.first_block) * blockDim.x + threadIdx.x;
}
