"""What events and dated labels of edges share: the size of their steps, and the stretches of the test period."""

import math

import numpy as np

from gat.batching.events import EVENTS_PER_STEP, EventBatches
from gat.predictor.inputs.event_rows import for_layers
from gat.predictor.settings import Settings
from gat.tables.splits import Splitter, by_time

FANOUT = 10, 3, 2  # of a node's latest events, for each layer
LEAST_IN_A_STEP, STEPS_IN_A_SMALL_EPOCH = 32, 16
LEAST_EPOCHS, MOST_EPOCHS = 2, 12
STRETCHES, LEAST_IN_A_STRETCH = 4, 20
DAY = 86_400  # seconds


def resolved(given: Settings, events: int, steps: int, **defaults: float) -> Settings:
    """Returns settings under which so many training events take about so many steps."""
    fanout, size = given.batching.fanout, np.clip(events // STEPS_IN_A_SMALL_EPOCH, LEAST_IN_A_STEP, EVENTS_PER_STEP)
    settings = given.filled(layers=fanout and len(fanout)).filled(layers=1, heads=2, units=16, attention="gatv2")
    settings = settings.filled(batch_size=int(size), optimizer="adam", **defaults)
    epochs = int(
        np.clip(round(steps / math.ceil(events / (settings.batching.batch_size or 1))), LEAST_EPOCHS, MOST_EPOCHS)
    )
    return settings.filled(epochs=epochs, patience=epochs)


def sized(batches: EventBatches, settings: Settings) -> EventBatches:
    """Returns the batches with the steps that these settings ask for."""
    fanout = for_layers(settings.batching.fanout or FANOUT, settings.shape.layers or 0)
    return batches.with_steps(fanout, settings.batching.batch_size or EVENTS_PER_STEP)


def stretches(splitter: Splitter, parts: np.ndarray) -> dict[str, np.ndarray]:
    """Returns a mask of the rows of each of a few consecutive stretches of the test period, by its first time."""
    times, clock, is_tested = splitter.times, splitter.clock, parts == 2
    assert times is not None
    assert clock
    count = min(STRETCHES, int(is_tested.sum()) // LEAST_IN_A_STRETCH, len(np.unique(times[is_tested])))
    if count < 2:
        return {}
    numbers = by_time(times, is_tested, [1] * count)
    masks = [numbers == number for number in range(count)]
    firsts = np.array([times[mask].min() for mask in masks])
    rounded = firsts - firsts % (DAY if clock.is_dates else 1)
    names = [clock.text(each) for each in (rounded if len(set(rounded)) == count else firsts)]
    return {f"from {name}": mask for name, mask in zip(names, masks, strict=True)} if len(set(names)) == count else {}
