import itertools


def repeating(step):
    """`run` and `outputs` from a function that runs once and returns the outputs."""
    latest = []

    def run(times):
        for _ in range(times):
            latest[:] = step()

    return run, lambda: latest


def running_net(workspace, name, work):
    feeds = [
        {blob: work.blobs[kept] for blob, kept in f.items()} for f in getattr(work, "feeds", [])
    ]
    batches = itertools.cycle(feeds)

    def run(times):
        if getattr(work, "in_one_call", False):
            workspace.RunNet(name, times)
            return
        for _ in range(times * getattr(work, "steps", 1)):
            for blob, array in next(batches).items() if feeds else ():
                workspace.FeedBlob(blob, array)
            workspace.RunNet(name)

    return run, lambda: [workspace.FetchBlob(output) for output in work.outputs]


def as_grouped_convolution(work):
    """The blobs, with each correlation's batch folded into its channels, as trackers do it."""
    kernels = {
        op["inputs"][1] for op in getattr(work, "forward", []) if op["type"] == "XCorrDepthwise"
    }
    for name in work.blobs:
        array = work.blobs[name]
        if name in kernels:
            array = array.reshape(-1, 1, *array.shape[2:])
        elif work.kind == "correlation":
            array = array.reshape(1, -1, *array.shape[2:])
        yield name, array


def window_of(arguments):
    """The kernel, the stride and the padding along each axis. Both ends are padded alike."""
    kernel = arguments.get("kernels") or [arguments["kernel"]] * 2
    stride = arguments.get("strides") or [arguments.get("stride", 1)] * len(kernel)
    pad = arguments.get("pads") or [arguments.get("pad", 0)] * len(kernel)
    return kernel, stride, pad[: len(kernel)]
