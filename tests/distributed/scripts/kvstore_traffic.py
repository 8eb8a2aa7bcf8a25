"""kvstore_traffic.py FLOATS ROUNDS: each worker pushes its rank plus one, and pulls the sum, in every round."""

import json
import sys

from headrace import kvstore

floats, rounds = map(int, sys.argv[1:])
kv = kvstore.create("dist_sync")
kv.init(0, value := kvstore.nd.zeros(floats))
for _ in range(rounds):
    kv.push(0, kvstore.nd.full(floats, kv.rank + 1))
    kv.pull(0, out=value)
    value.wait_to_read()
print("REPORT", json.dumps(float(value.asnumpy().mean())))
