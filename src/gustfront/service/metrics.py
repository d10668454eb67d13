"""What the service counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.child: int | None = None
        """The id of the process that forecasts."""
        ProcessCollector(registry=registry)
        ProcessCollector("gustfront_forecast", lambda: str(self.child), registry=registry)
        self._forecasts = Counter(
            "gustfront_forecasts", "Forecasts published.", ["model"], registry=registry
        )
        self._seconds = Histogram(
            "gustfront_forecast_seconds",
            "Time to forecast and write.",
            buckets=(0.25, 0.5, 1, 2, 5, 10, 20, 40, 80, 160),
            registry=registry,
        )
        self.failures = Counter("gustfront_failures", "Tasks that failed.", registry=registry)
        self.restarts = Counter(
            "gustfront_restarts", "Restarts of the forecast process.", registry=registry
        )

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"gustfront_{name}", meaning, labels, registry=registry)

        self.healthy = gauge("healthy", "1 if /health passes.")
        self.age = gauge("data_age_seconds", "The age of the newest forecast's reference time.")
        self.fallback = gauge("fallback", "1 if a simpler model stood in for the newest forecast.")
        self.feed_fault = gauge("feed_fault", "1 if the newest forecast met a fault of the feed.")
        self.silent = gauge("silent_stations", "Stations and gauges that stopped reporting.")
        self.unused = gauge("unused_files", "Input files that are skipped.")
        self.size = gauge("output_bytes", "Forecasts and observed frames on disk.")
        self.webhook = gauge("webhook_failing", "1 while events cannot be delivered.")
        self.rules = gauge("site_rules", "Sites' rules by status.", "status")
        self.csi = gauge("csi", "Running mean CSI.", "model", "lead_minutes", "of")

    def published(self, model: str, seconds: float) -> None:
        self._forecasts.labels(model).inc()
        self._seconds.observe(seconds)
