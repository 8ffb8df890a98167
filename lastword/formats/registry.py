"""Formats by name."""

from inspect import isabstract
from pkgutil import resolve_name

from lastword.config import Pipeline
from lastword.errors import CannotRun
from lastword.formats.base import DeserializationSchema

BUILT_IN = {
    "debezium-json": "lastword.formats.debezium:DebeziumJson",
    "debezium-avro": "lastword.formats.avro:DebeziumAvro",
    "canal-json": "lastword.formats.canal:CanalJson",
    "maxwell-json": "lastword.formats.maxwell:MaxwellJson",
    "json": "lastword.formats.plain:PlainJson",
}


def format_class(name: str) -> type[DeserializationSchema]:
    if name not in BUILT_IN and ":" not in name:
        raise CannotRun(f"there is no format {name!r}. Use one of {', '.join(BUILT_IN)}, or module:Class for your own.")
    try:
        found = resolve_name(BUILT_IN.get(name, name))
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise CannotRun(f"cannot load the format {name}: {error}. Put its module on PYTHONPATH.") from None
    if not (isinstance(found, type) and issubclass(found, DeserializationSchema)):
        raise CannotRun(f"the format {name} must be a subclass of lastword.formats.DeserializationSchema.")
    if isabstract(found):
        raise CannotRun(f"the format {name} lacks the method `deserialize(self, record)`. Add it.")
    return found


def formats_of(pipeline: Pipeline) -> list[type[DeserializationSchema]]:
    names = {pipeline.source.format, *(route.chosen_format for route in pipeline.routes if route.chosen_format)}
    return [format_class(name) for name in sorted(names)]


def needs_headers(pipeline: Pipeline) -> bool:
    return any(found.needs_headers for found in formats_of(pipeline))
