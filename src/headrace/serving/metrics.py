"""What `/metrics` gives."""

from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Metrics:
    """Only the names of served models become labels, so clients cannot make it grow."""

    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...] = _SECONDS) -> Histogram:
            return Histogram(f"headrace_{name}", text, ["model"], registry=registry, buckets=buckets)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"headrace_{name}", text, labels, registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"headrace_{name}", text, labels, registry=registry)

        self._requests = counter("requests", "Inference requests, by HTTP's status", "model", "protocol", "status")
        self._request_seconds = histogram("request_seconds", "From a request's arrival to its answer")
        self._counters: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self.batch_size = histogram("batch_size", "Requests in a batch", _SIZES)
        self.batch_seconds = histogram("batch_seconds", "Running a batch")
        self.queue_seconds = histogram("queue_seconds", "The wait of the oldest request in a batch")
        self.queued = gauge("queued_requests", "Requests that are waiting", "model")
        self.held = gauge("held_bytes", "Bytes of the requests in hand")
        self.version = gauge("model_version", "The version that is served", "model")
        self.loads = counter("loads", "Attempts to load a version or an update", "model", "outcome")

    def answered(self, model: str, protocol: str, status: int, seconds: float) -> None:
        if (found := self._counters.get(key := (model, protocol, status))) is None:
            found = self._counters[key] = self._requests.labels(*key), self._request_seconds.labels(model)
        found[0].inc()
        found[1].observe(seconds)

    def forget(self, model: str) -> None:
        for gauge in (self.queued, self.version):
            with suppress(KeyError):
                gauge.remove(model)

    def text(self) -> bytes:
        return generate_latest(self._registry)


class ModelMetrics:
    def __init__(self, metrics: Metrics, model: str) -> None:
        self.queued, self._size = metrics.queued.labels(model), metrics.batch_size.labels(model)
        self._waited, self._ran = metrics.queue_seconds.labels(model), metrics.batch_seconds.labels(model)

    def ran(self, requests: int, waited: float, seconds: float) -> None:
        self._size.observe(requests)
        self._waited.observe(waited)
        self._ran.observe(seconds)
