"""Data parallelism: copies of one model, each of which sees a part of the batch.

`building` makes the copies in one net, `group` names them and moves blobs among them, `gradients`
keeps their updates equal, `rewrites` lets them share more than gradients, and `running` is what a
trainer calls afterwards. Across processes, `ranks` is a rank's view of its job, `buckets` sums
gradients during the backward pass, and `jobs` joins these to the replicas.
"""
