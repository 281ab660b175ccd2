"""Output records: their fields, encodings and the filters that users put on them."""

from broker.records.columns import ModelFacts, record_columns, record_table
from broker.records.encoding import OUTPUT_FORMATS, Encoder, Explanations, make_encoder
from broker.records.filters import Filter, Matcher

__all__ = [
    "OUTPUT_FORMATS",
    "Encoder",
    "Explanations",
    "Filter",
    "Matcher",
    "ModelFacts",
    "make_encoder",
    "record_columns",
    "record_table",
]
