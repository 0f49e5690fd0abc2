# Runs empty tasks on two one-thread worker processes of Dask, and prints how long they took.
import json, sys, time

import distributed


def echo(i):
    return i


if __name__ == "__main__":
    n = int(sys.argv[1])
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with distributed.Client(cluster) as client:
            client.gather(client.map(echo, range(-200, 0), pure=False))  # warms up
            began = time.perf_counter()
            results = client.gather(client.map(echo, range(n), pure=False))
            seconds = time.perf_counter() - began
    assert results == list(range(n))
    print(json.dumps({"seconds": seconds, "tasks": n, "version": distributed.__version__}))
