"""From Kafka records to changes. Subclass `DeserializationSchema` for a format of your own."""

from lastword.errors import BadRecord
from lastword.formats.base import DeserializationSchema, Topic
from lastword.model.change import Change
from lastword.model.layout import Field
from lastword.model.record import Record
from lastword.model.version import Log, Version

__all__ = ["BadRecord", "Change", "DeserializationSchema", "Field", "Log", "Record", "Topic", "Version"]
