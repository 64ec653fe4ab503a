"""What passes between the processes of a job.

`mpi` makes every exchange one that can be waited for without hanging, `nccl` runs those between
GPUs, and `peers` joins the job and chooses between the two.
"""
