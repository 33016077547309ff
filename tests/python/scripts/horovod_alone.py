"""TIMEOUT SECONDS. Worker 0 makes a call, and worker 1 sleeps. If that is for any time at all,
worker 0 waits for its call."""

import sys
import time

import torch

import covey
import covey.horovod as hvd

timeout, seconds = map(float, sys.argv[1:])
covey.init(timeout=timeout)
hvd.barrier()
if hvd.rank() == 1:
    time.sleep(seconds)
else:
    handle = hvd.allreduce_async(torch.ones(1), name="alone")
    try:
        hvd.synchronize(handle if seconds else -1)
    except covey.CoveyError as error:
        print(error, flush=True)
