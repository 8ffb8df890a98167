"""The pipeline file: its keys, how it is read, and which table each topic goes to."""

from lastword.config.loader import load_pipeline
from lastword.config.pipeline import FileSource, KafkaSource, Pipeline, Route, Sink
from lastword.config.routing import Destination, Router

__all__ = ["Destination", "FileSource", "KafkaSource", "Pipeline", "Route", "Router", "Sink", "load_pipeline"]
