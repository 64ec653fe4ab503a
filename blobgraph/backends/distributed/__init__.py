"""Communication between the ranks of a job.

`mpi` has collectives that fail instead of hanging, `nccl` runs collectives between GPUs, and
`peers` joins the job and chooses between the two.
"""
