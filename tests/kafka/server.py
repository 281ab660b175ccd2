"""A one-node Apache Kafka of the tests' own."""

import os
import socket
import subprocess
import time
from pathlib import Path

RUN_LOCAL = Path(__file__).parents[2] / "deploy" / "kafka" / "run-local"
SCRAM_USER, SCRAM_PASSWORD = "alice", "made-up-for-tests-7"
QUICK_JVM = "-Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"
_RIGHTS = (
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
)
START_SECONDS = 300  # the first start fetches the jars


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class LocalKafka:
    """Listens at `address` without a login, and at `scram_address` with one, which has no rights yet."""

    def __init__(self, folder, java_options=QUICK_JVM):
        self.folder, self._java_options = folder, java_options
        self._port, self._scram_port = free_port(), free_port()
        self.address, self.scram_address = f"127.0.0.1:{self._port}", f"127.0.0.1:{self._scram_port}"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        environment = os.environ | {
            "KAFKA_JAVA_OPTIONS": self._java_options,
            "SCRAM_PORT": str(self._scram_port),
            "SCRAM_USER": SCRAM_USER,
            "SCRAM_PASSWORD": SCRAM_PASSWORD,
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "log").open("ab") as log:
            command = [RUN_LOCAL, str(self._port), self.folder, *_RIGHTS]
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return
            time.sleep(0.2)
        self.kill()
        raise RuntimeError(f"Kafka did not start:\n{(self.folder / 'log').read_text()[-3000:]}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def compacted(self, topic):
        """How many of the topic's partitions the log cleaner has been through."""
        lines = (self.folder / "data" / "cleaner-offset-checkpoint").read_text().splitlines()
        return sum(line.startswith(f"{topic} ") and not line.endswith(" 0") for line in lines)
