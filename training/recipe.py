"""A recipe: everything that decides a model, apart from the data. docs/training.md lists the keys."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from broker.core.settings import Settings, load_settings, parse_settings
from broker.errors import InputError, unknown
from broker.features import find_feature_set
from broker.surveys import Survey, find_survey

RECIPES = Path(__file__).parent / "recipes"
_SURVEY_OF = {"spcc": "des", "plasticc": "lsst", "ztf": "ztf"}
_GROWING = (
    "sources",
    "unlabelled",
    "classes",
    "supernovae",
    "variables",
    "galactic",
    "leave_out_ids",
    "limits",
)

Share = Annotated[float, Meta(ge=0, le=1)]
Factor = Annotated[float, Meta(ge=0.1, le=10)]
Names = tuple[str | int, ...]  # YAML reads 90 as a number
CurveCount = Annotated[int, Meta(ge=100, le=20_000_000)]


class Augment(Settings, frozen=True):
    """How the labelled objects become many training curves. Shares are of those curves."""

    curves: CurveCount | None = None  # unless given, it follows the number of objects
    balance: Share = 0.6  # a class gets curves in proportion to its objects ** (1 - balance)
    simulated: Share = 0.85
    jitter: Annotated[float, Meta(ge=0, le=10)] = 1.0  # scales random changes of brightness, colour, pace
    redshift_factor: tuple[Factor, Factor] = (0.8, 1.5)
    cut: Share = 0.5
    without_redshift: Share = 0.5
    detections_only: Share = 0.1
    short_history: Share = 0.1
    late_start: Share = 0.05

    def __post_init__(self) -> None:
        if self.redshift_factor[0] > self.redshift_factor[1]:
            raise InputError("augment.redshift_factor is the lowest factor, then the highest")


class VisitSettings(Settings, frozen=True):
    """A survey with forced photometry, whose visits are simulated. Shares are the same for every class."""

    depths: dict[str, Annotated[float, Meta(gt=5, lt=35)]]  # in each band, of one visit, at five errors
    band_shares: dict[str, Annotated[float, Meta(gt=0)]] = field(default_factory=dict)
    peak_mag: tuple[float, float] = (22.4, 0.9)  # of transients: the mean and the scatter
    dense: Share = 0.3
    years: Share = 0.3
    wild: Share = 0.02  # of the visits, in half of the curves
    offsets: Share = 0.15
    # For a class, the magnitudes by which its peak outshines the template: the mean and the scatter.
    contrast: dict[str, tuple[float, float]] = field(default_factory=dict)
    unresolved: tuple[str, ...] = ()  # classes that are too fast to interpolate, and so keep their own nights


class AlertSettings(Settings, frozen=True):
    """Training curves as a real stream's alerts would show them. Shares are the same for every class."""

    curves: CurveCount | None = None
    balance: Share = 0.3
    jitter: Annotated[float, Meta(ge=0, le=10)] = 1.0
    fainter: Share = 0.12
    first_alert: Share = 0.12
    whole: Share = 0.3
    one_packet: Share = 0.22
    without_limits: Share = 0.33
    forced: Share = 0.15
    rare_bands: Share = 0.12
    strays: Share = 0.04
    unsigned: Share = 0.2
    without_position: Share = 0.35
    without_host: Share = 0.6
    without_redshift: Share = 0.55
    wrong_redshift: Share = 0.05
    photometric_redshift: Share = 0.15
    pace: dict[str, Share] = field(default_factory=dict)  # for a class, the scatter of ln time scale
    hostless: dict[str, Share] = field(default_factory=dict)  # for a class, beyond what its objects show
    visits: VisitSettings | None = None  # if given, curves get new nights and distances


class Source(Settings, frozen=True):
    """One data set of a mix."""

    path: str = ""  # within --data, unless absolute
    formula: Literal["disruption", "superoutburst"] | None = None  # makes curves, in place of a path
    metadata: str | None = None
    about: str = ""  # for the card
    survey: str | Survey | None = None  # the recipe's, unless given
    zero_point: float | None = None
    label: str | None = None  # of all its objects
    # `alerts` are the recipe's survey's own, and `packets` are those with only the history that one carries.
    form: Literal["alerts", "packets", "difference", "total"] = "alerts"
    simulated: bool = False  # so that its positions mean nothing
    weight: Annotated[float, Meta(gt=0, le=1000)] = 1.0  # of each object, within its class
    shift: tuple[float, float] = (0.0, 0.0)  # the range of magnitudes by which a copy is made fainter
    own_nights: Share = 0.0  # with `alerts.visits`, the share of its curves that keep their nights and bands
    leave_out: Annotated[float, Meta(ge=0, lt=1)] = 0.0  # the share of its objects that is kept for tests

    def __post_init__(self) -> None:
        if bool(self.path) == bool(self.formula):
            raise InputError("A source has either a `path` or a `formula`")
        if self.formula and (not self.label or self.form != "difference"):
            raise InputError("A source with a `formula` needs a `label`, and `form: difference`")


class TeacherSettings(Settings, frozen=True):
    """Neural networks on the same features, whose probabilities the trees learn in place of the labels."""

    networks: Annotated[int, Meta(ge=2, le=50)] = 5
    width: Annotated[int, Meta(ge=8, le=4096)] = 384
    passes: Annotated[float, Meta(gt=0, le=1000)] = 4.0
    hindsight: Annotated[float, Meta(ge=0, le=1000)] = 6.0
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.25


class ForecastSettings(Settings, frozen=True):
    rounds: Annotated[int, Meta(ge=1, le=10_000)] = 100
    curves: CurveCount | None = None
    params: dict[str, Any] = field(default_factory=dict)  # XGBoost's own


class TemplateSettings(Settings, frozen=True):
    count: Annotated[int, Meta(ge=16, le=2048)] = 96
    passes: Annotated[float, Meta(gt=0, le=100)] = 2.0
    sharpness: Annotated[float, Meta(ge=0.01, le=1)] = 0.3
    folds: Annotated[int, Meta(ge=2, le=10)] = 3


class TreeSettings(Settings, frozen=True):
    learner: Literal["xgboost", "forest"] = "xgboost"
    params: dict[str, Any] = field(default_factory=dict)  # the library's own
    rounds: Annotated[int, Meta(ge=1, le=100_000)] = 300  # of boosting, or the trees of a forest
    early_stopping: Annotated[int, Meta(ge=1)] | None = 30
    grid: tuple[dict[str, Any], ...] = ()  # changes to `params`, of which the held-out objects choose one
    refit: bool = False  # then grow the trees again, on the held-out objects too
    curves: CurveCount | None = None  # at most this many of the augmented ones


class Recipe(Settings, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,63}$")]
    description: str = ""
    survey: str | Survey
    data: Literal["spcc", "plasticc", "ztf", "table"] = "table"
    sources: tuple[Source, ...] = ()
    unlabelled: tuple[Source, ...] = ()  # real curves, which novelty is to find ordinary
    label_column: str = "class"
    classes: Names | dict[str, Names] | None = None
    # Classes of these kinds.
    supernovae: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # they have no single peak
    galactic: tuple[str, ...] = ()
    leave_out: Literal["paper-test", "demo"] | None = None
    leave_out_ids: Names = ()
    supernovae_only: bool = False
    real_sky: bool = False
    min_detections: Annotated[int, Meta(ge=0)] = 1
    features: str = "shape"
    columns: tuple[str, ...] | None = None
    without_columns: tuple[str, ...] = ()  # patterns, such as i_*
    augment: Augment | None = Augment()
    alerts: AlertSettings | None = None  # takes the place of `augment`
    templates: TemplateSettings | None = TemplateSettings()
    trees: TreeSettings = field(default_factory=TreeSettings)
    teacher: TeacherSettings | None = None
    forecast: ForecastSettings | None = None
    held_out: Annotated[float, Meta(gt=0, le=0.5)] = 0.15
    calibrate: bool = True
    prior_balance: Share = 0.0  # calibrated probabilities assume classes as common as objects ** (1 - this)
    prior: dict[str, Annotated[float, Meta(gt=0)]] = field(default_factory=dict)
    limits: tuple[str, ...] = ()  # sentences for the card
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 42

    def __post_init__(self) -> None:
        find_feature_set(self.features)
        if self.find_survey().name != _SURVEY_OF.get(self.data, self.find_survey().name):
            raise InputError(f"The {self.data} data are of survey {_SURVEY_OF[self.data]}")
        if not self.alerts and any(source.form in ("difference", "total") for source in self.sources):
            raise InputError(
                "A source that is not alerts needs `alerts: {}`, which observes it as the survey would"
            )
        if self.teacher and self.trees.learner != "xgboost":
            raise InputError("Only boosted trees can learn from a teacher")

    def groups(self) -> dict[str, list[str]]:
        """The labels that make up each class; empty if every label is a class."""
        members = (
            self.classes if isinstance(self.classes, dict) else {str(n): (n,) for n in self.classes or ()}
        )
        return {name: list(map(str, labels)) for name, labels in members.items()}

    def find_survey(self, source: Source | None = None) -> Survey:
        survey = (source and source.survey) or self.survey
        return find_survey(survey) if isinstance(survey, str) else survey


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_recipe(recipe: str | Path) -> Recipe:
    """A shipped recipe by its name, or else a YAML file."""
    if recipe in shipped_recipes():
        return load_settings(RECIPES / f"{recipe}.yaml", Recipe)
    if not Path(recipe).exists():
        raise InputError(f"{unknown('recipe', str(recipe), shipped_recipes())} Or give a YAML file.")
    tree = load_settings(Path(recipe), dict)
    try:
        if (base := tree.pop("extends", None)) is not None:
            if base not in shipped_recipes():
                raise unknown("recipe to extend", str(base), shipped_recipes())
            tree = _extended(load_settings(RECIPES / f"{base}.yaml", dict), tree)
        return parse_settings(tree, Recipe)
    except InputError as error:
        raise InputError(f"{recipe}: {error}") from None


def _extended(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Mappings are merged, lists of names and sources grow, and any other value is replaced."""
    tree = dict(base)
    for key, new in changes.items():
        old = tree.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            new = _extended(old, new)
        elif key in _GROWING and isinstance(old, list) and isinstance(new, list):
            added = [item for item in new if item not in old]
            new = added + old if key == "sources" else old + added  # an earlier source's labels win
        tree[key] = new
    return tree
