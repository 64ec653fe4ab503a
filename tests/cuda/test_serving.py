from concurrent.futures import ThreadPoolExecutor

import numpy as np

from blobgraph import workspace
from tests.runtime.test_serving import perceptron
from tests.support import assert_close


def test_threads_share_a_predictor_on_the_gpu(cupy):
    weights, net = perceptron()
    on_cpu = workspace.Predictor(weights, net)
    net.RunAllOnGPU()
    on_gpu = workspace.Predictor(weights, net)

    def client(seed):
        rng = np.random.default_rng(seed)
        for rows in rng.integers(1, 40, 4).repeat(3):  # repeated, so that graphs are captured
            x = rng.standard_normal((rows, 16), np.float32)
            assert_close(on_gpu.run([x])[0], on_cpu.run([x])[0], 1e-4)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(client, range(3)))
