"""`headrace serve` under load, on Linux.

    python benchmarks/serving.py batching            # throughput of a bi-GRU tagger, with batching and without
    python benchmarks/serving.py soak --minutes 10   # failures, wrong answers and memory, while models are reloaded

Each exits with 1 if it misses its target.
"""

import argparse
import http.client
import json
import os
import re
import selectors
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http

import headrace
from headrace import fluid
from headrace.fluid import layers

WORDS, TAGS = 10_000, 57
LEAST_GAIN = 2
MOST_GROWTH = 0.03


class Net:
    """A program with a scope of its own, which may be changed and saved again and again."""

    def __init__(self, build, is_trained=False):
        self.main, self.startup, self.scope = fluid.Program(), fluid.Program(), fluid.Scope()
        with fluid.program_guard(self.main, self.startup), fluid.unique_name.guard():
            self.output = build(fluid.data("ids", [None, 1], "int64", lod_level=1))
            self.testing = self.main.clone(for_test=True)
            if is_trained:
                fluid.optimizer.SGD(0.01).minimize(layers.mean(self.output))
        self.executor = fluid.Executor()
        self.initialise()

    def initialise(self):
        self.executor.run(self.startup, scope=self.scope)

    def run(self, program, sentences):
        lengths = [len(each) for each in sentences]
        feed = {"ids": fluid.create_lod_tensor(np.concatenate(sentences), [lengths], fluid.CPUPlace())}
        [rows] = self.executor.run(program, feed, [self.output], scope=self.scope, return_numpy=False)
        return np.split(np.array(rows), np.cumsum(lengths)[:-1])

    def save(self, folder):
        with fluid.scope_guard(self.scope), fluid.unique_name.guard():
            fluid.io.save_inference_model(str(folder), ["ids"], [self.output], self.executor, self.main)


def tag_scores(ids, hidden=128, depth=2):
    """As large as LAC's."""
    x = layers.embedding(ids, [WORDS, hidden])
    for _ in range(depth):
        ways = [layers.dynamic_gru(layers.fc(x, 3 * hidden), hidden, is_reverse=back) for back in (False, True)]
        x = layers.concat(ways, 1)
    return layers.fc(x, TAGS)


def tags(ids, **sizes):
    layers.create_parameter([TAGS + 2, TAGS], "float32", name="transitions")
    return layers.crf_decoding(tag_scores(ids, **sizes), fluid.ParamAttr("transitions"))


def click_scores(ids):
    return layers.fc(layers.embedding(ids, [10**11, 16], is_distributed=True, param_attr="features"), 1)


def sentences(count, longest=40):
    random = np.random.default_rng(0)
    return [random.integers(0, WORDS, (length, 1)) for length in random.integers(5, longest + 1, count)]


class Server:
    def __init__(self, process):
        self._process = process
        self.http, self.grpc = re.findall(r"127\.0\.0\.1:\d+", process.stdout.readline())

    def cpu_seconds(self):
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self):
        return int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20

    def metric(self, pattern):
        (connection := http.client.HTTPConnection(self.http)).request("GET", "/metrics")
        text = connection.getresponse().read().decode()
        connection.close()
        return sum(map(float, re.findall(rf"^headrace_{pattern}\S* (\S+)$", text, re.MULTILINE)))


@contextmanager
def serving(path, *flags):
    command = [sys.executable, "-m", "headrace", "serve", path, "--port", "0", "--grpc-port", "0", *flags]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        try:
            yield Server(process)
        finally:
            process.terminate()
            process.communicate()
            log.seek(0)
            sys.stderr.writelines(line for line in log if " INFO " not in line)


def http_request(ids):
    tensor = {"name": "ids", "datatype": "INT64", "shape": ids.shape, "parameters": {"binary_data_size": ids.nbytes}}
    text = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    lengths = f"Inference-Header-Content-Length: {len(text)}\r\nContent-Length: {len(text) + ids.nbytes}"
    return f"POST /v2/models/tagger/infer HTTP/1.1\r\nHost: local\r\n{lengths}\r\n\r\n".encode() + text + ids.tobytes()


def load(server, exchanges, clients, seconds):
    """The latencies. Each client sends again once it is answered. One thread plays all, since it shares the cores."""
    selector, latencies, sent = selectors.DefaultSelector(), [], 0
    waiting = {}

    def send(connection):
        nonlocal sent
        request, ending = exchanges[(sent := sent + 1) % len(exchanges)]
        waiting[connection] = time.perf_counter(), ending
        connection.sendall(request)

    for _ in range(clients):
        connection = socket.create_connection(tuple(server.http.split(":")))
        selector.register(connection, selectors.EVENT_READ)
        send(connection)
    end = time.perf_counter() + seconds
    while waiting:
        for key, _ in selector.select():
            answer, (began, ending) = key.fileobj.recv(1 << 16), waiting.pop(key.fileobj)
            size = answer.index(b"\r\n\r\n") + 4 + int(re.search(rb"\nContent-Length: (\d+)", answer)[1])
            answer += key.fileobj.recv(size - len(answer), socket.MSG_WAITALL) if len(answer) < size else b""
            if not (answer.startswith(b"HTTP/1.1 200") and answer.endswith(ending)):
                sys.exit(f"a wrong answer: {answer[:500]}")
            latencies.append((now := time.perf_counter()) - began)
            if now < end:
                send(key.fileobj)
            else:
                selector.unregister(key.fileobj).fileobj.close()
    return latencies


def batching(options, folder):
    net = Net(lambda ids: tags(ids, hidden=options.hidden, depth=options.depth))
    net.save(folder / "tagger")
    model, exchanges = headrace.load(folder / "tagger", threads=options.threads), []
    for ids in sentences(251, options.longest):
        answer = model([ids])
        exchanges.append((http_request(ids), answer.rows.tobytes() + np.asarray(answer.levels[0]).tobytes()))
    threads = ["--threads", str(options.threads)] if options.threads else []
    with serving(folder / "tagger", *threads, "--no-batching") as alone, serving(folder / "tagger", *threads) as joined:
        servers, rates = {"unbatched": alone, "batched": joined}, {"unbatched": [], "batched": []}
        print("          requests/s  median ms  99% ms  mean batch  server's CPU µs/request  clients' CPU µs/request")
        for name, server in [*servers.items()] * options.rounds:
            load(server, exchanges, options.clients, 0.5)
            before = time.perf_counter(), server.cpu_seconds(), time.process_time(), server.metric("batch_size_count")
            latencies = load(server, exchanges, options.clients, options.seconds)
            after = time.perf_counter(), server.cpu_seconds(), time.process_time(), server.metric("batch_size_count")
            seconds, theirs, ours, batches = np.subtract(after, before) / len(latencies)
            rates[name].append(1 / seconds)
            median, slow = np.percentile(latencies, [50, 99]) * 1e3
            print(f"{name:10}{1 / seconds:10.0f}{median:11.1f}{slow:8.1f}{1 / batches:12.1f}", end="")
            print(f"{theirs * 1e6:25.0f}{ours * 1e6:25.0f}", flush=True)
        for name, server in servers.items():
            print(f"one client, {name}: median {statistics.median(load(server, exchanges, 1, 1)) * 1e3:.2f} ms")
    gain = statistics.median(rates["batched"]) / statistics.median(rates["unbatched"])
    print(f"with {options.clients} clients, batching gives {gain:.2f}x (the target is {LEAST_GAIN}x)")
    return gain >= LEAST_GAIN


class Soak:
    """The tagger gets new versions. The click model is trained, and saved in place: mostly only its table's changes."""

    def __init__(self, folder):
        self.folder, self.sentences, self.saves = folder, sentences(16), 0
        self.nets = {"tagger": Net(lambda ids: tag_scores(ids, 32, 1)), "clicks": Net(click_scores, is_trained=True)}
        self.expected = {name: {} for name in self.nets}
        """The answers of each model, by the number of its save."""
        self.counts, self.is_over = [], threading.Event()
        self.nets["clicks"].run(self.nets["clicks"].main, [np.arange(200_000).reshape(-1, 1)])
        self.save()

    def save(self):
        number, (tagger, clicks) = self.saves + 1, self.nets.values()
        tagger.initialise()
        clicks.run(clicks.main, self.sentences)
        for name, net in self.nets.items():
            self.expected[name][number] = net.run(net.testing, self.sentences)
        self.saves = number
        tagger.save(self.folder / f"tagger/{number}")
        shutil.rmtree(self.folder / f"tagger/{number - 8}", ignore_errors=True)
        if number % 10:
            with fluid.tables.only_changes():
                clicks.save(self.folder / "clicks/1")
        else:
            clicks.save(self.folder / "clicks/1")

    def ask(self, library, address, pause):
        """An answer must be that of one whole save, and of none older than this client has seen."""
        client, seen, counts = library.InferenceServerClient(address), dict.fromkeys(self.nets, 1), Counter()
        self.counts.append(counts)
        random = np.random.default_rng()
        while not self.is_over.wait(pause):
            name, at = str(random.choice(list(self.nets))), random.integers(len(self.sentences))
            ids = library.InferInput("ids", self.sentences[at].shape, "INT64").set_data_from_numpy(self.sentences[at])
            try:
                result = client.infer(name, [ids])
                rows = result.as_numpy("save_infer_model/scale_0.tmp_0")
                saves = range(seen[name], self.saves + 1)
                right = next((n for n in saves if np.allclose(rows, self.expected[name][n][at], 1e-4, 1e-5)), None)
                seen[name], outcome = right or seen[name], "wrong" if right is None else "right"
            except Exception as error:
                outcome = "failed"
                print(f"{library.__name__}: {error}", file=sys.stderr)
            counts[outcome] += 1
        counts["stale"] = sum(number != self.saves for number in seen.values())

    def total(self, outcome):
        return sum(counts[outcome] for counts in self.counts)


def soak(options, folder):
    job, memory = Soak(folder), []
    with serving(folder, "--poll", str(options.every / 5)) as server:
        ways = [(tritonclient.http, server.http), (tritonclient.grpc, server.grpc)] * (options.clients // 2)
        clients = [threading.Thread(target=job.ask, args=[*way, options.pause], daemon=True) for way in ways]
        for client in clients:
            client.start()
        print("seconds  answers  failed  wrong  loads  resident MiB")
        began, duration, shown = time.monotonic(), 60 * options.minutes, 0
        while (elapsed := time.monotonic() - began) < duration:
            job.save()
            time.sleep(options.every)
            memory.append(server.resident_mib())
            if elapsed >= shown * duration / 20:
                shown, loads = shown + 1, server.metric("loads_total.*loaded")
                print(f"{elapsed:7.0f}{job.total('right'):9}{job.total('failed'):8}{job.total('wrong'):7}", end="")
                print(f"{loads:7.0f}{memory[-1]:14.1f}", flush=True)
        time.sleep(max(2 * options.every, 10))  # for the last save to be taken up
        job.is_over.set()
        for client in clients:
            client.join()
        loads, broken = (server.metric(f"loads_total.*{outcome}") for outcome in ("loaded", "failed"))
    _, early, _, late = (np.median(quarter) for quarter in np.array_split(memory, 4))
    faults = {outcome: job.total(outcome) for outcome in ("failed", "wrong", "stale")}
    print(f"{job.total('right')} right answers, {faults}; {loads:.0f} loads, and {broken:.0f} that failed")
    print(f"resident memory: {early:.1f} MiB in the second quarter, and {late:.1f} MiB in the last")
    return job.total("right") and not any(faults.values()) and not broken and late <= early * (1 + MOST_GROWTH)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    (command := commands.add_parser("batching")).set_defaults(run=batching)
    command.add_argument("--clients", type=int, default=32)
    command.add_argument("--seconds", type=float, default=5)
    command.add_argument("--rounds", type=int, default=3)
    command.add_argument("--threads", type=int)
    command.add_argument("--hidden", type=int, default=128)
    command.add_argument("--depth", type=int, default=2)
    command.add_argument("--longest", type=int, default=40, help="words in a sentence")
    (command := commands.add_parser("soak")).set_defaults(run=soak)
    command.add_argument("--minutes", type=float, default=10)
    command.add_argument("--clients", type=int, default=8)
    command.add_argument("--every", type=float, default=3, help="seconds between saves")
    command.add_argument("--pause", type=float, default=0.005, help="seconds between a client's requests")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not options.run(options, Path(folder)))


if __name__ == "__main__":
    main()
