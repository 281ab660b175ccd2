"""The commands that work on Kafka: demo, run, replay, tail, check and dead-letters."""

from __future__ import annotations

import logging
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from broker.cli.files import input_options
from broker.cli.options import config_option
from broker.cli.progress import progress_bar
from broker.errors import InputError, unknown

if TYPE_CHECKING:
    from broker.config.deployment import Config

_PATH = click.Path(path_type=Path)


_json_option = click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")


@click.command()
@click.option(
    "--exit", "at_full_speed", is_flag=True, help="Run at full speed, and stop when the replay is done."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Of the page; by default any free one."
)
def demo(at_full_speed: bool, port: int) -> None:
    """Watch a sample of PLAsTiCC being classified. Needs no Kafka."""
    from rich.console import Console

    from broker.kafka.demo.show import demo as run_demo
    from broker.kafka.supervisor import stop_on_signals

    run_demo(Console(highlight=False), port, at_full_speed, stop_on_signals())


@click.command()
@config_option()
@click.option(
    "--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="Processes on this machine."
)
@click.option(
    "--exit-when-idle",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Stop once every alert is dealt with and archived, and none has come for this long.",
)
@click.option(
    "--accept-loss",
    is_flag=True,
    help="Go on without the alerts, state or offsets that Kafka has lost so far.",
)
@click.option("--no-portal", is_flag=True, help="Leave the archive and the page to `snbroker portal`.")
@click.pass_context
def run(
    context: click.Context,
    config: Config,
    workers: int,
    exit_when_idle: float | None,
    accept_loss: bool,
    no_portal: bool,
) -> None:
    """Classify an alert stream, until SIGTERM or Ctrl-C.

    To scale out, run the same command on more machines.
    """
    from broker.kafka.supervisor import run_workers
    from broker.kafka.worker import Options

    context.exit(run_workers(config, Options(exit_when_idle, accept_loss), workers, not no_portal))


@click.command()
@config_option()
@input_options
@click.option("--rate", type=float, metavar="ALERTS_PER_S", help="By default, as fast as Kafka takes them.")
@click.option("--topic", metavar="NAME", help="By default, the first of `input.topics`.")
def replay(
    inputs: tuple[Path, ...],
    config: Config,
    metadata: Path | None,
    zero_point: float | None,
    ids_from_names: bool,
    rate: float | None,
    topic: str | None,
) -> None:
    """Send light curves or alert packets in files to the input topic.

    INPUT is as for `classify`. Light curves become an alert for each observation, in time order across
    objects. Packets are sent as they are.
    """
    from broker.kafka.tools import replay as replaying

    if rate is not None and not 0 < rate < math.inf:
        raise click.BadParameter("it must be a number above 0.", param_hint="--rate")
    topic = replaying.choose_topic(config, topic)
    with progress_bar() as progress:
        source = replaying.open_source(inputs, config, metadata, zero_point, ids_from_names)
        began = time.monotonic()
        sent = replaying.replay(source, config, topic, rate, progress)
    click.echo(f"Sent {sent:,} alerts to {topic} in {time.monotonic() - began:.1f} s", err=True)


@click.command()
@config_option()
@click.option("--filter", "filter_name", metavar="NAME", help="Show this filter's topic instead.")
@click.option(
    "--last", "-n", type=click.IntRange(0, 10_000), default=20, metavar="N", help="Start N records back (20)."
)
@click.option("--from-beginning", is_flag=True, help="Start at the oldest record.")
@click.option("--exit", "stop", is_flag=True, help="Stop at the end, rather than wait for more.")
@_json_option
def tail(
    config: Config, filter_name: str | None, last: int, from_beginning: bool, stop: bool, as_json: bool
) -> None:
    """Show classifications as they are published, until Ctrl-C."""
    import msgspec

    from broker.kafka.client.cluster import Cluster
    from broker.kafka.tools import tail as tailing
    from broker.kafka.topics.records import record_reader

    topics = {each.name: each.topic for each in config.filters}
    if filter_name and filter_name not in topics:
        raise unknown("filter", filter_name, topics)
    topic = topics[filter_name] if filter_name else config.output.topic
    cluster = Cluster(config.own_properties())
    read = record_reader(config.output.format)
    show = (lambda record: msgspec.json.encode(record).decode()) if as_json else tailing.table_row
    with cluster.explained(), suppress(KeyboardInterrupt):
        batches = tailing.tail(cluster, topic, None if from_beginning else last, not stop)
        for index, messages in enumerate(batches):
            messages = [each for each in messages if not filter_name or tailing.has_passed(each, filter_name)]
            lines = [tailing.HEADING] * (index == 0 and not as_json) + [show(read(each)) for each in messages]
            if lines:
                click.echo("\n".join(lines))


@click.command()
@config_option()
@click.pass_context
def check(context: click.Context, config: Config) -> None:
    """Try a configuration, its model, clusters and topics, and say what is wrong."""
    from broker.kafka.tools.check import check as run_checks
    from broker.monitor.logs import printable

    logging.getLogger("broker.kafka").setLevel(logging.ERROR)
    status = 0
    for subject, text, error, is_warning in run_checks(config):
        verdict, colour = (
            ("FAIL", "red") if error else ("WARN", "yellow") if is_warning else ("ok  ", "green")
        )
        click.echo(f"{click.style(verdict, fg=colour)} {subject:<8} {printable(text)}")
        if error:
            status = max(status, 2 if isinstance(error, InputError) else 1)
    context.exit(status)


@click.command("dead-letters")
@config_option()
@click.option(
    "--resend", is_flag=True, help="Send them through again; those that can now be read are removed."
)
@click.option("--save", type=_PATH, metavar="DIR", help="Write each one's bytes to a file in this folder.")
@_json_option
def dead_letters(config: Config, resend: bool, save: Path | None, as_json: bool) -> None:
    """List the input messages that could not be read, or send them through again."""
    from broker.kafka.client.cluster import Cluster
    from broker.kafka.topics import dead_letters as letters

    if resend and (save or as_json):
        raise click.UsageError("--save and --json are for listing, not for --resend.")
    cluster = Cluster(config.own_properties())
    with cluster.explained():
        found = letters.read_dead_letters(cluster, config.dead_letters)
        if resend:
            from broker.kafka.tools.resend import resend as send_again

            fates = send_again(cluster, config, found)
            click.echo(", ".join(f"{count:,} {fate}" for fate, count in fates.items()) or "No dead letters")
            return
        count = 0
        for count, letter in enumerate(found, 1):  # noqa: B007
            click.echo(letter.as_json() if as_json else letter.as_line())
            if save:
                letter.save(save)
    click.echo(f"{count:,} dead letter{'s' * (count != 1)}", err=True)
