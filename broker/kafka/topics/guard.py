"""Noticing that one of our topics is deleted under a worker, whose client would retry for ever."""

import time
from collections.abc import Mapping

from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.connection import CALL_SECONDS
from broker.kafka.client.lookout import Lookout


class TopicGuard:
    def __init__(self, cluster: Cluster, ids: Mapping[str, str]) -> None:
        self._label, self._ids = cluster.label, ids
        self._missing_since: dict[str, float] = {}
        self._lookout = Lookout(cluster, self._look)

    def check(self) -> None:
        """Raises BrokerError for a topic that is gone. It asks the cluster nothing."""
        if topic := self._lookout.news():
            raise BrokerError(
                f"The topic {topic} has been deleted from {self._label}, or our rights to it have been "
                "withdrawn. Start the worker again: it creates the topic, or says what was lost with it."
            )

    def close(self) -> None:
        self._lookout.close()

    def _look(self, cluster: Cluster) -> str:
        """A topic that has stayed away for longer than a server can lag, if there is one."""
        now, found = time.monotonic(), cluster.describe(self._ids.__contains__)
        missing = [name for name, known in self._ids.items() if name not in found or found[name].id != known]
        self._missing_since = {name: self._missing_since.get(name, now) for name in missing}
        return next((name for name, since in self._missing_since.items() if now - since > CALL_SECONDS), "")
