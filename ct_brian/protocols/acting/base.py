"""What the comparison and its tuning share: the worlds, the agents and how one seed is trained."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ct_brian import BaseSettings, Duration, InputError, InputFile, Protocol, World, load_world
from ct_brian.agents import ActorCritic, ClosedLoop, History

TUNED = {
    False: ("critic_rate", "actor_rate", "trace_speed"),
    True: ("critic_rate", "actor_rate", "hidden_rate", "trace_speed"),
}
"""What is tuned for each rule, by whether the agent is recurrent."""


def _name_or_file(task: Any) -> Any:
    is_file = isinstance(task, str) and (Path(task).suffix == ".toml" or len(Path(task).parts) > 1)
    return Path(task) if is_file else task


_Task = Annotated[Annotated[str, Field(strict=True)] | InputFile, BeforeValidator(_name_or_file)]


class AgentSettings(BaseSettings):
    """The worlds and the agents. Settings that start with `rnn_` are for worlds that need memory."""

    tasks: list[_Task] = Field(default=["swing-up", "t-maze"], min_length=1)
    """The names of worlds that ship, or the files of your own."""
    trials: int = Field(default=200, ge=1, le=1_000_000)
    """The most trials that an agent with receptive fields may learn from."""
    rnn_trials: int = Field(default=1000, ge=1, le=1_000_000)
    """Likewise for a recurrent agent."""
    fields: int | None = Field(default=None, ge=2)
    """The receptive fields along each observation. By default 12, or fewer for more than two observations."""
    rnn_hidden: int = Field(default=16, ge=1)
    """The recurrent neurons."""
    dt: Duration = "10 ms"
    """The time step of agent and world."""
    exploration: float = Field(default=1.0, ge=0)
    """The SD of the noise in the input of each action's neuron."""
    exploration_time: Duration = "100 ms"
    """The correlation time of that noise."""
    smoothing: Duration | None = None
    """The low-pass filter that an output passes before the rule takes its change. By default as in the rule's file."""
    learns: Literal["all", "outputs", "nothing"] = "all"
    """Which weights learn. The last two make controls of a rule; `outputs` is left out where there is nothing else."""


def setting(name: str, recurrent: bool) -> str:
    """The setting that holds this option for such an agent."""
    return f"rnn_{name}" if recurrent else name


class Acting(Protocol):
    """A protocol whose tasks each let agents with one rule learn in one world."""

    per_rule = frozenset({"exploration", "exploration_time", "smoothing", "learns"})

    def prepare(self) -> None:
        self.worlds: dict[str, World] = {}
        for world in map(load_world, self.settings.tasks):
            if self.worlds.setdefault(world.label, world) != world:
                raise InputError(f"Two worlds are labelled '{world.label}'. Rename one file, or give it a 'label'.")
        for label, rule in self.rules.items():
            if (smoothing := self.settings_for(label).smoothing) is not None:
                self.rules[label] = rule.model_copy(update={"smoothing": smoothing})
        if len(self.neurons) > 1:
            raise InputError("Give one neuron at a time: the learning rates suit only one.")
        for task, label in self.pairs():
            self.agent(task, label, 0, {})

    def unused(self) -> dict[str, str]:
        kinds = {world.needs_memory for world in self.worlds.values()}
        names = list(type(self.settings).model_fields)
        only = {
            True: [name for name in names if name.startswith("rnn_")],
            False: ["fields", *(name for name in names if f"rnn_{name}" in names)],
        }
        why = {True: "It is for a world that 'needs_memory'.", False: "These worlds need memory: put 'rnn_' before it."}
        return {name: why[kind] for kind in only.keys() - kinds for name in only[kind]}

    def pairs(self) -> list[tuple[str, str]]:
        """The labels of each world and each rule that runs in it."""
        return [
            (task, label)
            for task, world in self.worlds.items()
            for label in self.rules
            if world.needs_memory or self.settings_for(label).learns != "outputs"
        ]

    def limit(self, task: str) -> int:
        """The most trials in this world."""
        return getattr(self.settings, setting("trials", self.worlds[task].needs_memory))

    def agent(self, task: str, label: str, seed: int, tuned: dict[str, Any]) -> ActorCritic:
        """A new agent. One seed gives every rule the same weights."""
        world, settings = self.worlds[task], self.settings_for(label)
        if settings.learns == "outputs":
            tuned = tuned | {"hidden_rate": 0}
        return ActorCritic(
            world,
            self.rules[label],
            *self.neurons.values(),
            size=settings.rnn_hidden if world.needs_memory else settings.fields,
            dt=settings.dt,
            seed=seed,
            exploration=settings.exploration,
            exploration_time=settings.exploration_time,
            **tuned,
        )

    def train(self, loop: ClosedLoop, agent: ActorCritic, seed: int, stretch: Any = 1) -> History:
        """Lets the agent learn until it has solved the loop's world, or has used up its trials."""
        frozen = self.settings_for(agent.design.rule.label).learns == "nothing"
        return loop.run(
            agent, self.limit(loop.world.label), stretch=stretch, frozen=frozen, until_solved=True, seed=seed
        )
