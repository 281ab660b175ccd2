"""A deployment's YAML file."""

import re
from collections import Counter
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from broker.alerts import Cuts
from broker.alerts.forms import FINK, SCHEMA_SUFFIX, Form, shapes_of
from broker.catalogues.settings import Catalogue, check_names
from broker.config.portal import ArchiveSettings, PortalSettings
from broker.config.properties import Properties, check_keys, expand, resolve
from broker.core.settings import Settings, load_settings
from broker.curves import Limits
from broker.errors import InputError, unknown
from broker.monitor import Http
from broker.pipeline import Pipeline
from broker.records import OUTPUT_FORMATS, Filter
from broker.scoring.bundle import load_model

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
# What follows the name in a key such as `sasl.password=X` may be a secret.
_QUOTED_KEY = re.compile(
    r"""(Unknown key |YAML: )(['"])([\w.-]*+)(?!\2(?:\. | is )).*\2(?=\. (?:Did|Known)| is given twice)"""
)


class Input(Settings, frozen=True):
    format: str = "native"
    topics: tuple[str, ...] | str = "alerts"
    since: object = None  # a date or time: where to start in a partition that has not been read before
    schemas: str | None = None
    kafka: Properties = field(default_factory=dict)
    broker: str | None = None  # whose stream it is, if not the survey's own

    def __post_init__(self) -> None:
        if self.broker:
            shapes_of(Form(self.format, self.broker))
        if not self.subscription:
            raise InputError("`input.topics` needs at least one topic")
        _ = self.since_ms
        for pattern in self.patterns:
            if re.search(r"\[:[a-z]+:\]", pattern):
                raise InputError(
                    f"The topic pattern {pattern!r} has a POSIX class. Patterns are Python's: write [0-9] or "
                    "\\d for [[:digit:]], and so on"
                )
            try:
                re.compile(pattern)
            except re.error as error:
                raise InputError(
                    f"The topic pattern {pattern!r} is not a regular expression: {error}"
                ) from None

    @property
    def subscription(self) -> list[str]:
        return [self.topics] if isinstance(self.topics, str) else list(dict.fromkeys(self.topics))

    @property
    def patterns(self) -> list[str]:
        return [topic for topic in self.subscription if topic.startswith("^")]

    @property
    def names(self) -> list[str]:
        return [topic for topic in self.subscription if not topic.startswith("^")]

    @property
    def since_ms(self) -> int | None:
        if self.since is None:
            return None
        try:
            moment = datetime.fromisoformat(str(self.since))
        except ValueError:
            raise InputError("`input.since` is a date or time, such as 2026-03-01T18:00 (UTC)") from None
        return max(0, int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))

    def reads(self, topic: str) -> bool:
        if self.broker == FINK and topic.endswith(SCHEMA_SUFFIX):
            return topic in self.names
        return topic in self.names or any(re.search(pattern, topic) for pattern in self.patterns)


class Output(Settings, frozen=True):
    topic: str = "classifications"
    format: str = "json"

    def __post_init__(self) -> None:
        if self.format not in OUTPUT_FORMATS:
            raise unknown("output format", self.format, OUTPUT_FORMATS)


class NewTopics(Settings, frozen=True):
    """How missing topics are created."""

    partitions: Annotated[int, Meta(ge=1, le=1000)] = 12
    replicas: Annotated[int, Meta(ge=1, le=100)] | None = None  # 3, or as many as there are servers
    retention_days: Annotated[float, Meta(gt=0, le=36_500)] | Literal["forever"] = 30  # of records


class MoreModel(Settings, frozen=True):
    model: str
    topic: str
    prior: dict[str, float] = field(default_factory=dict)


class Config(Settings, frozen=True):
    model: str = ""  # only a stream needs these two
    kafka: Properties = field(default_factory=dict)
    name: str = "snbroker"
    prior: dict[str, float] = field(default_factory=dict)
    input: Input = field(default_factory=Input)
    output: Output = field(default_factory=Output)
    cuts: Cuts | bool = True
    limits: Limits = field(default_factory=Limits)
    filters: tuple[Filter, ...] = ()
    more_models: tuple[MoreModel, ...] = ()
    catalogues: tuple[Catalogue, ...] = ()
    new_topics: NewTopics = field(default_factory=NewTopics)
    checkpoint_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 30.0
    http: Http = field(default_factory=Http)
    archive: ArchiveSettings = field(default_factory=ArchiveSettings)
    portal: PortalSettings = field(default_factory=PortalSettings)

    def __post_init__(self) -> None:
        check_keys(self.kafka, "kafka")
        check_keys(self.input.kafka, "input.kafka")
        check_names(self.catalogues)
        models = [each.model for each in self.all_models]
        for each in self.filters:
            if each.model is not None and each.model not in models:
                raise InputError(f"Filter {each.name!r}: {unknown('model', each.model, models)}")
        written = [*self.output_topics, self.routed, self.state, self.ledger, self.journal, self.dead_letters]
        for topic in (*written, *self.input.names):
            if not _TOPIC_NAME.fullmatch(topic):
                raise InputError(
                    f"{topic!r} cannot be a topic's name, which has only letters, digits, '.', '_' and '-'. "
                    "A pattern starts with ^"
                )
        filters = [each.name for each in self.filters]
        for what, names in (("topic", written), ("filter name", filters), ("model", models)):
            for name, count in Counter(names).items():
                if count > 1:
                    raise InputError(f"The {what} {name!r} is used twice")
        for topic in written:
            if self.one_cluster and self.input.reads(topic):
                raise InputError(f"`input.topics` takes in {topic!r}, which snbroker itself writes")

    @property
    def routed(self) -> str:
        return f"{self.name}.routed"

    @property
    def state(self) -> str:
        return f"{self.name}.state"

    @property
    def ledger(self) -> str:
        return f"{self.name}.ledger"

    @property
    def journal(self) -> str:
        return f"{self.name}.journal"

    @property
    def dead_letters(self) -> str:
        return f"{self.name}.dead-letters"

    @property
    def output_topics(self) -> list[str]:
        """Filters may share one."""
        return [
            *(each.topic for each in self.all_models),
            *dict.fromkeys(each.topic for each in self.filters),
        ]

    @property
    def all_models(self) -> list[MoreModel]:
        return [MoreModel(self.model, self.output.topic, self.prior), *self.more_models]

    def filters_of(self, model: str) -> list[Filter]:
        return [each for each in self.filters if (each.model or self.model) == model]

    @property
    def applied_cuts(self) -> Cuts | None:
        return Cuts() if self.cuts is True else self.cuts or None

    @property
    def scorer_group(self) -> str:
        return f"{self.name}.scorer"

    @property
    def one_cluster(self) -> bool:
        servers = self.kafka.get("bootstrap.servers")
        return self.input.kafka.get("bootstrap.servers", servers) == servers

    @property
    def makes_input(self) -> bool:
        """Whether `run` creates missing input topics. It never does for a survey's."""
        return self.one_cluster and self.input.format == "native"

    def own_properties(self) -> dict[str, str]:
        """The client demands a group that we may use even of a reader that joins none."""
        return resolve(self.kafka, "kafka") | {"group.id": self.scorer_group}

    def input_properties(self) -> dict[str, str]:
        """Another cluster is given none of our properties, so that our credentials never reach it."""
        inherited = self.own_properties() if self.one_cluster else {}
        given = resolve(self.input.kafka, "input.kafka", allowed=("group.id",))
        return {**inherited, "group.id": f"{self.name}.router", **given}

    def digest(self, *model_labels: str) -> str:
        """Of the settings that decide what is published, apart from those that a second worker must share."""
        filters = sorted(map(repr, self.filters))
        settings = model_labels, self.applied_cuts, self.limits, filters, self.catalogues
        return blake2b(repr(settings).encode(), digest_size=4).hexdigest()

    def load_pipeline(self) -> Pipeline:
        schemas = self.input.schemas and expand(self.input.schemas, "`input.schemas`")
        model, *more = (load_model(each.model, each.prior) for each in self.all_models)
        return Pipeline(
            model,
            self.input.format,
            self.cuts,
            schemas,
            self.limits,
            catalogues=self.catalogues,
            more_models=more,
            broker=self.input.broker,
        )


def load_config(path: Path, for_stream: bool = True) -> Config:
    try:
        config = load_settings(path, Config)
    except InputError as error:
        raise InputError(_QUOTED_KEY.sub(r"\1\2\3\2", str(error))) from None
    if for_stream and not config.model:
        raise InputError(f"{path}: `model` is missing. Give a shipped model's name or a bundle's folder")
    if for_stream and not config.kafka.get("bootstrap.servers"):
        raise InputError(f"{path}: `kafka` needs `bootstrap.servers`, such as localhost:9092")
    return config
