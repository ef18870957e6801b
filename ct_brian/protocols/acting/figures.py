"""The figures of `actor-critic`: learning curves, the value function, and a trial before and after learning."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from brian2 import get_dimensions, get_unit, have_same_dimensions

from ct_brian import Arrays, Plot, Result, World
from ct_brian.agents import ActorCritic, ClosedLoop
from ct_brian.protocols.acting.verdicts import pace_text
from ct_brian.style import GREY, legend_below, new_figure, plain, styles, wrapped_figure

_GRID = 41
_SHOWN = {False: 1, True: 4}
"""The trials that are drawn, by whether the world needs memory: several, to show that its cues make a difference."""
_MOST_SIGNALS = 6
_POINTS_IN_A_WINDOW = 40


def portrait(before: ActorCritic, after: ActorCritic, world: World, pace: Any, seed: int) -> dict[str, Any]:
    """What the figures of one agent need: the same trials before and after learning, and the value on a grid."""
    loop, arrays = ClosedLoop(before, world, record=True), {"seed": np.array(seed)}
    for name, agent in (("before", before), ("after", after)):
        recording = loop.run(
            agent, _SHOWN[world.needs_memory], stretch=pace, frozen=True, explore=False, seed=seed
        ).recording
        assert recording is not None
        arrays |= {name: recording.to_numpy(float), "columns": recording.columns.to_numpy(str)}
    if not world.needs_memory:
        lines = [_grid(ends) for ends in world.observations.values()]
        mesh = np.meshgrid(*lines[:2], *(line[_GRID // 2] for line in lines[2:]), indexing="ij")
        values = after.values(np.column_stack([axis.ravel() for axis in mesh]))
        arrays["values"] = world.value_scale * values.reshape(mesh[0].shape[:2])
    return arrays


def _grid(ends: tuple[Any, Any]) -> np.ndarray:
    return np.linspace(float(ends[0]), float(ends[1]), _GRID)


def curves(results: Result, worlds: Mapping[str, World], labels: list[str]) -> Iterator[Plot]:
    """The reward of each trial, and the share of seeds that have solved the task, for each task and pace."""
    paces = list(dict.fromkeys((task["stretch"], task["stretch_fast"]) for task in results.tasks))
    names, looks = list(dict.fromkeys(task["task"] for task in results.tasks)), styles(labels)
    shape = (len(names), len(paces)) if len(paces) > 1 else (1, len(names))
    learning, earned = new_figure(*shape, sharey="row" if len(paces) > 1 else False)
    solving, shares = new_figure(*shape, sharey=True)
    for task, arrays in zip(results.tasks, results.arrays(), strict=True):
        pace, rewards = (task["stretch"], task["stretch_fast"]), arrays["rewards"]
        place, trials = names.index(task["task"]) * len(paces) + paces.index(pace), np.arange(rewards.shape[1]) + 1
        solved_after = results.values("trials_to_solve", **task)
        held = _held(rewards, worlds[task["task"]].streak)
        earned.flat[place].plot(trials, held, **looks[task["rule"]])
        shares.flat[place].step(
            trials,
            np.searchsorted(np.sort(solved_after), trials, "right") / len(rewards),
            where="post",
            **looks[task["rule"]],
        )
        title = plain(f"{task['task']}, {pace_text(*pace)}")
        earned.flat[place].set(title=title, xlabel="trial", ylabel="reward in a trial")
        shares.flat[place].set(title=title, xlabel="trial", ylabel="share of seeds solved", ylim=(-0.04, 1.04))
    for figure in (learning, solving):
        legend_below(figure, columns=6)
    caption = (
        "The reward of each trial, averaged over seeds and neighbouring trials. A seed that has solved the task, or "
        "has diverged, stops and keeps the mean of its last trials."
    )
    yield Plot("learning", learning, caption)
    yield Plot("solved", solving, "The share of seeds that have completed a streak of successes by each trial.")


def _held(rewards: np.ndarray, streak: int) -> pd.Series:
    filled = pd.DataFrame(rewards.T)
    filled = filled.fillna(filled.apply(lambda earned: earned.dropna()[-streak:].mean()))
    return filled.mean(axis=1).rolling(max(len(filled) // _POINTS_IN_A_WINDOW, 1), center=True, min_periods=1).mean()


def portraits(results: Result, worlds: Mapping[str, World], labels: list[str]) -> Iterator[Plot]:
    """For each task, the value function and the trials of one seed of each rule."""
    for number, (name, world) in enumerate(worlds.items(), start=1):
        tasks = zip(results.tasks, results.arrays(), strict=True)
        shown = {task["rule"]: arrays for task, arrays in tasks if task["task"] == name and "after" in arrays}
        if shown:
            stem = name if name.replace("-", "").replace("_", "").isalnum() else number
            yield Plot(f"value-{stem}", *_values(world, shown, styles(labels)))
            yield Plot(f"trial-{stem}", *_trials(world, shown, styles(labels)))


def _recording(arrays: Arrays, when: str, world: World) -> pd.DataFrame:
    """With `time` through all its trials, and with angles within their ranges."""
    steps = pd.DataFrame(arrays[when], columns=arrays["columns"])
    for name in world.periodic:
        low, high = map(float, world.observations[name])
        steps[name] = (steps[name] - low) % (high - low) + low
    lengths = steps.groupby("trial")["t_trial"].max()
    return steps.set_index(steps["t_trial"] + steps["trial"].map(lengths.cumsum() - lengths))


def _line(steps: pd.DataFrame, name: str, world: World) -> pd.Series:
    """A column with a gap where a trial starts, or an angle wraps round."""
    jumps = steps["trial"].diff() > 0
    if name in world.periodic:
        low, high = map(float, world.observations[name])
        jumps |= steps[name].diff().abs() > (high - low) / 2
    return steps[name].mask(jumps)


def _label(name: str, world: World) -> str:
    least = {**world.observations, **world.actions}.get(name, (0,))[0]
    return plain(name if have_same_dimensions(least, 1) else f"{name} ({get_unit(get_dimensions(least))})")


def _title(label: str, arrays: Arrays) -> str:
    return plain(f"{label}, seed {arrays['seed']}{'' if arrays['solved'] else ' (not solved)'}")


def _values(world: World, shown: Mapping[str, Arrays], looks: Mapping[str, Any]) -> tuple[Any, str]:
    figure, axes = wrapped_figure(len(shown), 4, panel=(3.6, 3.0), sharex=True, sharey=True)
    (across, span), *others = world.observations.items()
    for axis, (label, arrays) in zip(axes.flat, shown.items(), strict=False):
        steps = _recording(arrays, "after", world)
        if world.needs_memory:
            for _, trial in steps.groupby("trial"):
                axis.plot(trial["t_trial"], trial["value"], color=looks[label]["color"], alpha=0.6)
            axis.set(xlabel="time in the trial (s)", ylabel="value")
        elif others:
            extent = [float(end) for end in (*span, *others[0][1])]
            image = axis.imshow(arrays["values"].T, origin="lower", extent=extent, aspect="auto")
            axis.plot(_line(steps, across, world), _line(steps, others[0][0], world), color="white", linewidth=1)
            axis.set(xlabel=_label(across, world), ylabel=_label(others[0][0], world), xlim=extent[:2], ylim=extent[2:])
            figure.colorbar(image, ax=axis, label="value")
        else:
            axis.plot(_grid(span), arrays["values"], color=looks[label]["color"])
            axis.set(xlabel=_label(across, world), ylabel="value")
        axis.set_title(_title(label, arrays))
    caption = f"The critic's value after learning {world.label}"
    if world.needs_memory:
        return figure, f"{caption}, along {_SHOWN[True]} trials without noise."
    middle = " The other observations are at the middle of their ranges." * (len(others) > 1)
    return figure, f"{caption}.{' The white line is a trial without noise.' * bool(others)}{middle}"


def _trials(world: World, shown: Mapping[str, Arrays], looks: Mapping[str, Any]) -> tuple[Any, str]:
    signals = [*list(world.observations)[:_MOST_SIGNALS], *list(world.actions)[:_MOST_SIGNALS]]
    size = (max(3.4, 6 / len(shown)), 1.5)
    figure, axes = new_figure(len(signals), len(shown), panel=size, sharex=True, sharey="row")
    for column, (label, arrays) in zip(axes.T, shown.items(), strict=True):
        for when, style in (("before", {"color": GREY, "linestyle": ":"}), ("after", {"color": looks[label]["color"]})):
            steps = _recording(arrays, when, world)
            for axis, name in zip(column, signals, strict=True):
                axis.plot(_line(steps, name, world), label="before learning" if when == "before" else None, **style)
        column[0].set_title(_title(label, arrays))
        column[-1].set_xlabel("the world's time (s)")
    for axis, name in zip(axes[:, 0], signals, strict=True):
        axis.set_ylabel(_label(name, world))
    legend_below(figure)
    return figure, f"Observations and actions in {world.label}, before learning and after it, without noise."
