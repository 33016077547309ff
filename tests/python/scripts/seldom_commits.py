"""A Horovod script that commits once, and checks for host updates at every step."""

import time

import covey.horovod as hvd

hvd.init()


@hvd.elastic.run
def train(state):
    print(f"from {state.batch}", flush=True)
    state.commit()
    while True:
        state.batch += 1
        print(f"at {state.batch}", flush=True)
        state.check_host_updates()
        time.sleep(0.02)


train(hvd.elastic.TorchState(batch=0))
