"""Where the router's batches end, on an input that never runs dry."""

from unittest.mock import Mock

import pytest
from confluent_kafka import Message

from broker import Pipeline
from broker.config.deployment import Config
from broker.kafka.router import stage
from broker.kafka.topics.setup import Topics
from broker.monitor import Monitor


@pytest.mark.parametrize(
    ("backlog", "bounds", "expected"),
    [
        (0, {}, 64),
        (300, {}, 364),
        (300, {"BATCH_MESSAGES": 100}, 100),
        (300, {"BATCH_POINTS": 64}, 64),
        (300, {"BATCH_SECONDS": 0}, 64),
    ],
)
def test_a_batch_is_the_first_part_and_the_backlog_within_bounds(sky, monkeypatch, backlog, bounds, expected):
    for name, value in ({"Writer": Mock(), "BATCH_SECONDS": 600} | bounds).items():
        monkeypatch.setattr(stage, name, value)
    taken = []

    def take(most, seconds):
        taken.extend(offsets := range(len(taken), len(taken) + most))
        return [Message("in", 0, offset, value=sky.payloads[offset]) for offset in offsets]

    intake = Mock(take=take, lags=lambda: {("in", 0): backlog}, topic_ids={})
    intake.keys.of.return_value = None
    pipeline = Pipeline("spcc")
    stage.Router(intake, Mock(), Config(), Topics(3, {}, 0), pipeline, Monitor(pipeline.model)).step()
    assert len(taken) == expected
    intake.commit.assert_called_once()
