"""What `classify` is asked to do, on the command line or in Python."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from broker.alerts.cuts import Cuts, cuts_row
from broker.config.deployment import Config, load_config
from broker.config.properties import expand
from broker.errors import InputError, unknown
from broker.offline.batches import FILE_LIMITS
from broker.offline.inputs import Inputs
from broker.offline.sieve import Sieve
from broker.pipeline import Pipeline
from broker.records import Filter
from broker.records.conditions import Vocabulary
from broker.records.fields import record_fields
from broker.records.filters import vocabulary_for
from broker.scoring.bundle import Model, find_bundle, load_model, read_manifest

log = logging.getLogger(__name__)


class Request(NamedTuple):
    """What is given here goes before what the configuration says."""

    model: str | Path | Model | None
    config: str | Path | None = None
    where: str | Sequence[str] = ()
    filter: str | None = None
    no_cuts: bool = False
    schemas: str | None = None
    prior: Mapping[str, float] | None = None

    def prepare(self, inputs: Inputs) -> tuple[Pipeline, Sieve]:
        if not isinstance(self.config, str | PathLike | None):
            raise InputError(f"`config` is the path of a YAML file, not a {type(self.config).__name__}.")
        config = load_config(Path(self.config), for_stream=False) if self.config else Config()
        filters = {each.name: each for each in config.filters}
        if self.filter is not None and not filters:
            raise InputError(f"The filter {self.filter!r} must be among the `filters` of a configuration.")
        if self.filter is not None and self.filter not in filters:
            raise unknown("filter", self.filter, filters)
        model = self.model or (self.filter and filters[self.filter].model) or config.model
        if not model:
            raise InputError("Name a model, or give a configuration that does.")
        schemas = self.schemas
        if not schemas and inputs.format and config.input.schemas:
            schemas = expand(config.input.schemas, "`input.schemas`")
        priors = {each.model: each.prior for each in config.all_models}
        prior = self.prior or priors.get(str(model), priors.get(""))
        loaded = model if isinstance(model, Model) else load_model(model)
        pipeline = Pipeline(
            loaded.with_prior(prior) if prior else loaded,
            inputs.format or "native",
            False if self.no_cuts else _cuts_of(config, str(model)),
            schemas,
            replace(config.limits, lifetime_days=FILE_LIMITS.lifetime_days),
            catalogues=config.catalogues,
            broker=inputs.broker,
        )
        vocabulary = vocabulary_for(pipeline.model, record_fields(pipeline.catalogues))
        if config.more_models and not (self.model or self.filter):
            others = " or ".join(f"--model {each.model}" for each in config.more_models)
            log.info(
                "This is the main model alone. %s gives another's records, and tries its filters.", others
            )
        return pipeline, Sieve(
            vocabulary, self.where, self._filters(config, str(model), vocabulary), self.filter
        )

    def _filters(self, config: Config, model: str, vocabulary: Vocabulary) -> list[Filter]:
        """A model that the configuration does not name stands in for its main one."""
        is_named = any(model == each.model for each in config.all_models)
        own, is_own = config.filters_of(model if is_named else config.model), is_named or not config.model
        return [
            each
            for each in config.filters
            if each.name == self.filter or (each in own and (is_own or _fits(each, vocabulary)))
        ]


def _cuts_of(config: Config, model: str) -> Cuts | bool:
    """On the stream a further model gets the alerts that the main one does."""
    if not (config.cuts and config.model and any(model == each.model for each in config.more_models)):
        return config.cuts
    cuts = config.cuts if isinstance(config.cuts, Cuts) else Cuts()
    return Cuts(*cuts_row(cuts, read_manifest(find_bundle(config.model)).supernovae_only).item())


def reading_options(model: Model | None, cuts: Cuts | None) -> dict[str, Any]:
    """How light curves are read for this model."""
    real_sky = model is not None and model.manifest.real_sky is True
    return {"real_sky": real_sky, "cuts": cuts, "facts": False}


def _fits(settings: Filter, vocabulary: Vocabulary) -> bool:
    """For a filter that was written for another model."""
    try:
        settings.parse(vocabulary)
    except InputError as error:
        log.warning("%s It is not tried.", error)
        return False
    return True
