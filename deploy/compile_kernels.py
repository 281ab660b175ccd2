"""Fill numba's cache with the kernels that a worker and its page run. The Dockerfile calls this."""

from tempfile import NamedTemporaryFile

from broker.alerts import FORMATS
from broker.curves import CurveStore
from broker.files import read_light_curves
from broker.kafka.demo.show import SAMPLE
from broker.kafka.tools.replay import epoch_source
from broker.pipeline import Pipeline
from broker.plot.view import object_view
from broker.records import make_encoder
from broker.scoring.bundle import shipped_models

for model in shipped_models():
    Pipeline(model).warm_up()
for alert_format in FORMATS:
    Pipeline(alert_format if alert_format in ("ztf", "rubin") else "plasticc", alert_format).warm_up()

with NamedTemporaryFile("w", suffix=".csv") as file:
    print("ra,dec\n0,0", file=file, flush=True)
    pipeline = Pipeline("ztf", catalogues=[{"name": "any", "file": file.name}])
    make_encoder("avro", pipeline.model, pipeline.catalogues)(pipeline.practise()[0])

pipeline = Pipeline("plasticc")
sample = read_light_curves(SAMPLE, pipeline.model.survey).span(0, 1)
for batch in epoch_source(sample, pipeline.model.survey, 1000).batches:
    pipeline.process(batch.payloads)
CurveStore().load(pipeline.store.snapshots)
object_view(pipeline.model, "sample", sample.curves)
