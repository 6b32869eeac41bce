"""The log file, and OpenTelemetry spans. Both get names, counts and times, never what was said."""

import io
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import TYPE_CHECKING

from opendot.guard.secrets import mask, secret_values
from opendot.settings import Settings, private_folder

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

Attributes = dict[str, str | int | float | bool]

log = logging.getLogger("opendot")

_LOG_BYTES = 2**20
_OLD_LOGS = 3
_EXPORT_SECONDS = 2
_starting = threading.Lock()


class _LogFile(RotatingFileHandler):
    def __init__(self, path: Path) -> None:
        super().__init__(path, maxBytes=_LOG_BYTES, backupCount=_OLD_LOGS, delay=True)
        self.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
        self.secrets: frozenset[str] = frozenset()

    def _open(self) -> io.TextIOWrapper:
        private_folder(Path(self.baseFilename).parent)
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="backslashreplace")

    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record), tuple(self.secrets))

    def handleError(self, record: logging.LogRecord) -> None:
        """A log that cannot be written must not print over a front end."""


def start_log(settings: Settings) -> None:
    """Sends the `opendot` logger to `logs/opendot.log`, with the keys in `settings` masked from now on."""
    path = settings.home / "logs" / "opendot.log"
    handler = next((handler for handler in log.handlers if isinstance(handler, _LogFile)), None)
    if handler and handler.baseFilename != os.path.abspath(path):
        log.removeHandler(handler)
        handler.close()
        handler = None
    handler = handler or _LogFile(path)
    handler.secrets |= set(secret_values(os.environ, {**settings.keys, "API_KEY": settings.api_key or ""}))
    log.addHandler(handler)
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)


def tracing() -> "TracerProvider | None":
    """None unless the user set an endpoint. With one, the first call blocks on imports."""
    endpoint = os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    if not endpoint:
        return None
    with _starting:  # or two threads would each make one, and the spans would be split between them
        return _provider(endpoint)


@cache
def _provider(endpoint: str) -> "TracerProvider":
    from importlib.metadata import version

    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    logging.getLogger("opentelemetry").addHandler(logging.NullHandler())
    service = {
        "service.name": os.getenv("OTEL_SERVICE_NAME", "opendot"),
        "service.version": version("opendot"),
    }
    provider = TracerProvider(resource=Resource.create(service))  # it sends what is left at exit
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=_EXPORT_SECONDS)))
    return provider


@contextmanager
def span(operation: str, target: str, attributes: Attributes) -> Iterator[Attributes]:
    """Logs and traces a block, which may add attributes. The names follow OpenTelemetry's for generative AI."""
    started, name, traced = time.monotonic(), f"{operation} {target}", None
    with ExitStack() as stack:
        if provider := tracing():
            tracer = provider.get_tracer("opendot")
            traced = stack.enter_context(
                tracer.start_as_current_span(name, record_exception=False, set_status_on_exception=False)
            )
        try:
            yield attributes
        except BaseException as error:
            attributes["error.type"] = type(error).__name__
            raise
        finally:
            details = " ".join(f"{key.removeprefix('gen_ai.')}={value}" for key, value in attributes.items())
            log.info("%s %.3fs %s", name, time.monotonic() - started, details)
            if traced:
                from opentelemetry.trace import StatusCode

                traced.set_attributes({"gen_ai.operation.name": operation, **attributes})
                if "error.type" in attributes:
                    traced.set_status(StatusCode.ERROR)
