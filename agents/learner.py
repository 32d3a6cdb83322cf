"""What an algorithm fills in. It knows its task, and no environment or folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import agents.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from agents.acting.actions import ActionLayout
from agents.acting.behaviour import Behaviour
from agents.acting.carries import Carry, HeldNoise, Memory
from agents.acting.description import Exploration, PolicyDescription
from agents.acting.heads import Head
from agents.acting.policy import Policy
from agents.collect.episodes import Episodes
from agents.collect.setup import EnvSetup
from agents.collect.transitions import Transitions
from agents.compiler.program import Program
from agents.config.base import AgentConfig
from agents.config.limits import Costs
from agents.deploy.description import Description
from agents.models.h5_writer import WeightReader
from agents.models.host_actor import HostActor
from agents.models.networks import NetworkFactory, forward, has_convolutions
from agents.models.recurrent import Recurrent
from agents.runs.progress import Progress
from agents.spaces.normalizer import Normalizer
from agents.spaces.task import Task
from agents.system.devices import select_device
from agents.system.seeding import Stream, derive_seed, generator, seeded

# The value of each key that may be a schedule, at the start of an iteration.
Settings = dict[str, Any]
# Numbers for progress.csv and TensorBoard, by tag. Arrays become histograms.
Figures = dict[str, Any]


class Examples(NamedTuple):
    """Rows `[B]` for supervised learning. With memory they are pieces of episodes, time-major."""

    observation: Any  # normalised parts, and then the memory if there is one
    action: Any  # as it was taken
    label: Any  # the action to learn
    value: Any  # the discounted return in normalised reward, or 0
    has_value: Any  # 1 or 0
    mask: Any
    goes_on: Any  # whether the next row is of the same episode


@dataclass(frozen=True)
class Origin:
    """What is known of weights that have replaced an agent's own."""

    model: Description | None = None
    demonstrations: Transitions | None = None  # those of a clone
    value_size: float | None = None  # the mean size of the values that a clone's critic learned

    @property
    def extras(self) -> dict[str, float]:
        return self.model.extras if self.model else {}


class Learner(keras.Model):
    """An algorithm supplies `Config`, `create`, `exploration` and `update`.

    In the place of `update`, it may supply `plan` and the program `improve(batch, plan, settings)`.
    Checkpoints hold each attribute that `create` sets, and each public one that is set later.
    """

    algorithm: ClassVar[str]  # the name of its module and of its presets' file
    Config: ClassVar[type[AgentConfig]]
    needs_cost: ClassVar[bool] = False
    critic_takes_action: ClassVar[bool] = False  # as its last input
    action_heads: ClassVar[Sequence[type[Head]]] = ()  # each replaces the standard one of its kind
    late_columns: ClassVar[tuple[str, ...]] = ()  # figures that the first iterations lack

    optimizer: Any = None  # Keras' callbacks look for one
    actor: keras.Model
    critic: keras.Model
    improve: Program
    log_std_stateless: keras.Variable
    recurrent: Recurrent | None = None

    def __init__(self, config: AgentConfig, task: Task) -> None:
        super().__init__()
        self.config, self.task, self.device = config, task, select_device(config.device)
        self.observations = task.observations
        self.actions = ActionLayout(task.actions.space, config.scale_actions, self.action_heads)
        self.episodes = Episodes(config.num_envs, bool(task.observations.features), task.cost_names)
        self.history, self.stop_training = None, False
        self._cache = _Cache()
        self._declared = _Declared()
        self.progress = Progress()
        own_discount = config.gamma_env_normalization
        self.normalizer = Normalizer(
            task.observations,
            config.normalize_observations,
            config.normalize_rewards,
            config.clip_observations,
            config.clip_rewards,
            min(config.gamma, 0.999) if own_discount is None else own_discount,
            config.num_stab_envnorm,
            config.center_rewards,
            config.gamma,
        )
        with tf.device(self.device), seeded(derive_seed(config.seed, Stream.WEIGHTS)):
            self.create(NetworkFactory(config, task.observations))
        self._declared.is_creating, self.built = False, True
        policy = PolicyDescription(task.shown, self.actions, Exploration(0), self.carries())
        with tf.device(self.device):
            shapes = [x.shape[1:] for x in policy.blank_inputs(1)]
            self._host_actor = HostActor(self.actor, shapes, self.device, config.jit_compile)

    @classmethod
    def for_task(cls, config: AgentConfig, task: Task) -> "Learner":
        """The networks alone, without the run that an agent's own constructor adds."""
        new: Any = cls.__new__
        Learner.__init__(learner := new(cls, config, task), config, task)
        return learner

    # What an algorithm supplies.

    def create(self, networks: NetworkFactory) -> None:
        """Make `actor`, `critic`, `log_std_stateless`, the optimisers and the update's program."""
        raise NotImplementedError

    def exploration(self, settings: Settings) -> Exploration:
        """The noise of the next rollout."""
        raise NotImplementedError

    def update(self, transitions: Transitions, settings: Settings) -> Figures:
        """Learn from a rollout of NumPy arrays that are not yet normalised."""
        figures = self.improve(self.normalized(transitions), self.plan(self.update_rng()), settings)
        return figures | self.logged_settings(settings)

    def plan(self, rng: np.random.Generator) -> Any:
        """For the standard `update`: all that is random in it, such as each minibatch's rows."""
        raise NotImplementedError

    # What it may change.

    @classmethod
    def check_actions(cls, actions: ActionLayout) -> None:
        """Raise a `UsageError` if the algorithm does not fit the action space."""

    def carries(self) -> list[Carry]:
        """What the policy hands from one step to the next."""
        memory = [Memory(self.recurrent.width)] if self.recurrent else []
        steps = getattr(self.config, "exploration_repeat", 1)
        return [*memory, *([HeldNoise(steps)] if steps > 1 else [])]

    def equip(self, setup: EnvSetup) -> EnvSetup:
        """Make what only training needs, such as replay, and say what else is to be collected."""
        return setup

    def weights_replaced(self, origin: Origin) -> None:
        """Bring all else in line with networks that were loaded or cloned."""

    def initial_values(self) -> dict[str, Callable[[float], None]]:
        """For each key that gives a weight's first value, what assigns it."""
        return {}

    def extras(self) -> dict[str, float]:
        """What else a model folder must hold. It comes back in an `Origin`."""
        return {}

    def imitation_loss(self, examples: Examples) -> tf.Tensor:
        """`[B]`: what cloning lowers. This is for a deterministic actor."""
        error = forward(self.actor, examples.observation) - examples.label
        return tf.reduce_sum(tf.square(error), axis=1)

    def saved_networks(self) -> dict[str, keras.Model]:
        """The networks of a model folder, by the stem of their file."""
        return {"actor": self.actor, "critic": self.critic}

    def state_value(self, observation: Sequence[tf.Tensor], mask: Any = ()) -> tf.Tensor:
        """`[B]`, in normalised reward. A critic of actions judges the actor's own."""
        if self.critic_takes_action:
            scores = forward(self.actor, observation)
            observation = [*observation, self.actions.choose_in_graph(scores)]
        return tf.reduce_min(forward(self.critic, observation), axis=1)

    def merge_observations(self, transitions: Transitions) -> None:
        """Take a rollout into the running statistics, after its update."""
        self.normalizer.update_observations(transitions.seen)

    def logged_settings(self, settings: Settings) -> Figures:
        """What the standard `update` adds to the figures of `improve`."""
        return {}

    def learns_in_graph(self) -> bool:
        """Whether `learn_in_graph` stands for `exploration`, `update` and `merge_observations`."""
        return False

    def learn_in_graph(self, batch: Any, rescaled: Any, plan: Any, settings: Settings) -> Figures:
        """`rescaled` has the batch's observations under the statistics that come next."""
        return self.improve.function(batch, plan, settings)

    def score(self, mean_return: float, mean_cost: Costs | None) -> float | None:
        """What `models/best` is chosen by. None rules a policy out."""
        return mean_return

    def closing_remarks(self) -> list[str]:
        """Lines to print after the final score."""
        return []

    # What it is given.

    @property
    def step(self) -> int:
        """Environment steps so far, over all environments."""
        return self.progress.step

    @property
    def host_actor(self) -> HostActor:
        return self._host_actor

    @property
    def graph_programs(self) -> dict[Any, Any]:
        """Those of whole iterations, kept from one call of `learn` to the next."""
        return self._cache.programs

    def program(self, function: Callable[..., Any], in_stages: bool = False) -> Program:
        """A function of tensors, compiled for the agent's device on its first call."""
        # On a CPU, XLA leaves convolutions' gradients in a loop to a naive kernel, which is many
        # times slower than TensorFlow's own.
        convolves = self.device.startswith("/CPU") and has_convolutions(self)
        return Program(function, self.device, self.config.jit_compile and not convolves, in_stages)

    def update_rng(self, step: int | None = None) -> np.random.Generator:
        """This iteration's random numbers, or another's. Each call starts the same sequence."""
        return generator(self.config.seed, Stream.UPDATE, self.step if step is None else step)

    def saved_variables(self) -> list[Any]:
        """Those of a model folder."""
        own = (x for network in self.saved_networks().values() for x in network.weights)
        return list({id(x): x for x in (self.log_std_stateless, *own)}.values())

    def read_weights(self) -> list[np.ndarray]:
        """The values of `saved_variables`."""
        self._cache.reader = self._cache.reader or WeightReader(self.saved_variables())
        return self._cache.reader()

    def show_weights(self, values: Sequence[np.ndarray] | None) -> None:
        """While the device is ahead, these stand for `saved_variables` at the present step."""
        self._cache.shown = values

    def weights_on_host(self) -> dict[int, np.ndarray]:
        """Those of the present step, by their variables' `id`."""
        cache = self._cache
        cache.ids = cache.ids or list(map(id, self.saved_variables()))
        return dict(zip(cache.ids, cache.shown or self.read_weights(), strict=True))

    @property
    def is_ahead(self) -> bool:
        """Whether the variables have gone past `step`, so that no checkpoint can be taken."""
        return self._cache.shown is not None

    def present_log_std(self) -> np.ndarray:
        return self._cache.shown[0] if self._cache.shown else self.log_std_stateless.numpy()

    def normalized(self, transitions: Any) -> Any:
        """Transitions, or a sample from replay, as the networks read them. Cost stays raw."""
        reward = self.normalizer.scale_rewards(transitions.reward, transitions.terminated)
        return transitions._replace(
            observation=self.normalizer.scaling(transitions.observation),
            next_observation=self.normalizer.scaling(transitions.next_observation),
            reward=reward.astype(np.float32),
        )

    def describe_policy(self) -> PolicyDescription:
        """As it is now, with the noise that it has outside any warm-up."""
        noise = Exploration(self.exploration(self.config.settings_at(self.step)).scale)
        recipe = self._host_actor.recipe
        return PolicyDescription(self.task.shown, self.actions, noise, self.carries(), recipe)

    def policy(self) -> Policy:
        """The present policy, as `load_policy` would give it. Ask again after training on."""
        network = self._host_actor.network()
        policy = Policy(Behaviour(self.describe_policy(), self.normalizer.actor_scaling, network))
        policy.max_episode_steps = self.config.settings_at(self.step).get("clip_eplength")
        return policy

    def declared(self) -> dict[str, Any]:
        """The attributes that a checkpoint holds."""
        return {name: x for name, x in vars(self).items() if name in self._declared.names}

    def __setattr__(self, name: str, value: Any) -> None:
        declared = self.__dict__.get("_declared")
        if declared and name not in self.__dict__ and (declared.is_creating or name[0] != "_"):
            declared.names.add(name)
        super().__setattr__(name, value)


@dataclass
class _Cache:
    """What Keras must not track, and no checkpoint needs."""

    programs: dict[Any, Any] = field(default_factory=dict)
    reader: WeightReader | None = None
    ids: Sequence[int] = ()
    shown: Sequence[np.ndarray] | None = None


@dataclass
class _Declared:
    names: set[str] = field(default_factory=set)
    is_creating: bool = True
