"""The keys that all agents share, and the step from a user's dict to a checked config."""

import dataclasses
import inspect
import itertools
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from agents.config import environment as env
from agents.config import games
from agents.config.defaults import Rules
from agents.config.fingerprints import pin
from agents.config.keys import (
    MOST,
    Kind,
    Rule,
    Scope,
    choice,
    flag,
    function,
    key,
    number,
    path,
    positive,
    whole,
    widths,
)
from agents.config.limits import Names, names_of
from agents.config.schedules import Scheduled
from agents.config.secrets import HIDDEN
from agents.config.sets import markers, most_items
from agents.errors import RunError, UsageError, suggestion

# Stable-Baselines3's names, and ours for the same thing.
_FOREIGN_NAMES = {
    "env": ["environment"],
    "wrapper_class": ["env_wrappers"],
    "wrapper_kwargs": ["env_wrappers"],
    "env_wrapper": ["env_wrappers"],
    "n_stack": ["frame_stack"],
    "eval_env": ["eval_environment"],
    "eval_freq": ["eval_interval"],
    "n_eval_episodes": ["eval_episodes"],
    "info_keywords": ["info_aggregates"],
    "lr": ["learning_rate"],
    "n_steps": ["rollout", "n_step"],
    "batch_size": ["batchsize"],
    "n_epochs": ["epochs"],
    "n_envs": ["num_envs"],
    "total_timesteps": ["total_steps"],
    "n_timesteps": ["total_steps"],
    "clip_range": ["ppo_clip"],
    "clip_range_vf": ["vest_clip"],
    "ent_coef": ["entropy_factor"],
    "vf_coef": ["value_loss_factor"],
    "max_grad_norm": ["clip_policy_gradient_norm", "clip_critic_gradient_norm"],
    "normalize_advantage": ["normalize_advantages"],
    "policy": ["actor_model", "critic_model"],
    "policy_kwargs": ["hidden_sizes", "activation", "actor_model", "critic_model"],
    "features_extractor_class": ["encoder_model", "dict_encoder_model"],
    "lstm_hidden_size": ["memory_size"],
    "action_mask_fn": ["action_mask"],
    "net_arch": ["hidden_sizes"],
    **{name: ["demonstrations"] for name in ("expert", "expert_policy", "expert_data", "demos")},
    **{name: ["trackers"] for name in ("track", "wandb", "mlflow", "report_to")},
    "tensorboard_log": ["log_dir"],
    "target_kl": ["max_kl"],
    "cg_max_steps": ["cg_iters"],
    "n_critic_updates": ["critic_epochs"],
    "line_search_max_iter": ["backtrack_steps"],
    "learning_starts": ["warmup_steps"],
    "train_freq": ["transitions_per_step", "block_steps"],
    "gradient_steps": ["gradient_updates_per_step"],
    "action_noise": ["noise", "noise_sigma", "noise_correlation"],
    "target_update_interval": ["tau"],
    "epsilon": ["exploration_rate"],
    **{name: ["hindsight"] for name in ("goal_selection_strategy", "n_sampled_goal")},
    **{f"exploration_{x}": ["exploration_rate"] for x in ("fraction", "initial_eps", "final_eps")},
    **{f"replay_buffer_{x}": ["hindsight"] for x in ("class", "kwargs")},
    **{name: ["noise_correlation"] for name in ("use_sde", "sde_sample_freq")},
}

_WITH_MEMORY = "PPO, TRPO, CPO and PPO-Lagrangian"
_ONLY_IN = {
    **dict.fromkeys(("action_mask", "choose_from"), "PPO, TRPO, DQN, CPO and PPO-Lagrangian"),
    **dict.fromkeys(("memory", "memory_size", "sequence_length"), _WITH_MEMORY),
    "exploration_repeat": "All other agents",
    "cost_limit": "LBPO, CPO and PPO-Lagrangian",
    **dict.fromkeys(("n_step", "hindsight"), "SAC, DQN, TD3 and DDPG"),
}

RATES = ("adam_actor_alpha", "adam_critic_alpha")
_TRACKERS = {"mlflow", "wandb"}

_device = Kind(
    "'auto', 'cpu', 'gpu' or a numbered device such as 'gpu:1'",
    lambda value: bool(re.fullmatch(r"auto|(cpu|gpu)(:\d+)?", str(value).lower())),
    str.lower,
)
_trackers = Kind(
    "'mlflow', 'wandb' or a list of both",
    lambda x: isinstance(x, str | tuple | list) and set(map(str, _listed(x))) <= _TRACKERS,
    lambda x: tuple(dict.fromkeys(_listed(x))) or None,
)
_names = Kind(
    "a list of keys",
    lambda x: isinstance(x, str | tuple | list | set) and all(isinstance(name, str) for name in x),
    lambda x: tuple(sorted({*map(str.strip, x.split(","))} - {""} if isinstance(x, str) else {*x})),
)
_each_positive = Kind(
    "a number > 0, or one for each dimension",
    lambda x: (
        positive.accepts(x)
        or (
            isinstance(x, tuple | list | np.ndarray) and all(map(positive.accepts, _flat(x) or [0]))
        )
    ),
    lambda x: float(x) if np.isscalar(x) else tuple(map(float, _flat(x))),  # type: ignore[arg-type]
)
_builder = function("f(input_shape, output_dim) -> keras.Model")


@dataclass(frozen=True, kw_only=True)
class AgentConfig:
    """The keys of every agent."""

    unused: ClassVar[tuple[str, ...]] = ()  # inherited keys that it never reads, and refuses
    has_replay: ClassVar[bool] = False
    policy_rate: ClassVar[str] = "adam_actor_alpha"  # while this key is 0, the policy cannot change
    clone_defaults: ClassVar[dict[str, Any]] = {}  # other defaults for a run with demonstrations
    plays_at_random: ClassVar[bool] = True  # to find those out. If not, it acts near the middle
    by_task: ClassVar[Rules] = {}  # these replace the keys' own defaults, once the task is known

    environment: Any = key(dataclasses.MISSING, env.environment, "What to train on.", Scope.TASK)
    env_kwargs: dict[str, Any] = key(
        {}, env.arguments, "For `gymnasium.make`, or the callable.", Scope.TASK
    )
    env_wrappers: tuple[Any, ...] = key((), env.wrappers, "Innermost first.", Scope.TASK)
    players: tuple[str, ...] | None = key(
        None, games.players, "The seats of a game that the policy plays. None is all.", Scope.MODEL
    )
    opponents: Any = key("random", games.opponents, "Who plays the other seats.", Scope.TASK)
    self_play: float | None = key(
        None,
        number(0, 1),
        "The share of games against earlier versions. None is 0.3 if players compete, or else 0.",
    )
    frame_stack: int = key(1, whole(1, 1000), "The latest observations to act on.", Scope.MODEL)
    env_schedules: dict[str, Any] = key({}, env.schedules, "Attributes to set before each reset.")
    info_aggregates: dict[str, str] = key(
        {},
        env.aggregates,
        "Figures of `info` to take over the episode, and not from its end.",
        Scope.RUN,
    )
    seed: int = key(0, whole(), "Fixes the weights, the environments and the exploration.")
    device: str = key(
        "auto", _device, "Where to train. 'auto' is a GPU if there is one.", Scope.LOCAL
    )
    total_steps: int = key(
        1_000_000, whole(0), "Steps over all environments together. 0 only clones."
    )
    planned_steps: int | None = key(
        None,
        whole(1),
        "What schedules span, if this is more. `learn` sets it to learn a piece.",
        Scope.RUN,
    )
    num_envs: int = key(1, whole(1, MOST), "Copies of the environment. At least one a worker.")
    workers: int = key(
        0, whole(0, 10_000), "Processes that step the environments; 0 is the learner's own."
    )
    gamma: float = key(0.99, number(0, 1), "The discount. `gae_gamma` is the same key.")

    actor_model: Callable[..., Any] | None = key(None, _builder, "Replaces the default actor.")
    critic_model: Callable[..., Any] | None = key(None, _builder, "Replaces the default critic.")
    encoder_model: Callable[..., Any] | None = key(
        None,
        function("f(input_shape) -> keras.Model"),
        "Goes before the actor and the critic; a CNN for images by default. PPO shares one.",
    )
    dict_encoder_model: Callable[..., Any] | None = key(
        None,
        function("f({key: shape}) -> keras.Model"),
        "An encoder with one input for each key of a Dict observation.",
    )
    critic_only: tuple[str, ...] = key(
        (), _names, "Keys of a Dict observation that the policy does not take.", Scope.MODEL
    )
    sets: dict[str, str | None] = key(
        {}, markers, "Keys whose rows are items in no order, and which rows are real.", Scope.MODEL
    )
    max_items: Any = key(None, most_items, "The most that a `Sequence` holds.", Scope.MODEL)
    hidden_sizes: tuple[int, ...] = key(
        (64, 64), widths, "The default networks' layers.", Scope.MODEL
    )
    activation: str = key(
        "tanh",
        choice("tanh", "relu", "elu", "silu"),
        "The default networks' activation.",
        Scope.MODEL,
    )
    join_frames: bool | None = key(
        None, flag, "Read a stack of colour frames as one image. None does so for our own networks."
    )
    jit_compile: bool = key(True, flag, "Compile with XLA. Turn off for layers that XLA lacks.")

    learning_rate: Scheduled | None = key(
        None, number(0), "Sets the next two together. Either of them wins.", scheduled=True
    )
    adam_actor_alpha: Scheduled = key(3e-4, number(0), "The actor's learning rate.", scheduled=True)
    adam_critic_alpha: Scheduled = key(
        3e-4, number(0), "The critic's learning rate.", scheduled=True
    )
    adam_actor_epsilon: float = key(1e-5, positive, "Adam's epsilon for the actor.")
    adam_critic_epsilon: float = key(1e-5, positive, "Adam's epsilon for the critic.")
    actor_regloss_factor: float = key(1e-4, number(0), "Times the actor's own `losses`.")
    critic_regloss_factor: float = key(1e-4, number(0), "Times the critic's own `losses`.")
    clip_policy_gradient_norm: float | None = key(
        0.5, positive, "Global norm of the actor's gradient, log-std included.", optional=True
    )
    clip_critic_gradient_norm: float | None = key(
        None, positive, "Global norm of the critic's gradient."
    )

    normalize_observations: bool = key(
        True, flag, "Standardise features by running statistics.", Scope.MODEL
    )
    normalize_rewards: bool = key(True, flag, "Divide rewards by the spread of discounted returns.")
    center_rewards: bool = key(
        True,
        flag,
        "Take the mean value out of normalised rewards, and scale them to hold the largest.",
        Scope.MODEL,
    )
    clip_observations: float | None = key(
        10.0, positive, "Bound on normalised features.", optional=True
    )
    clip_rewards: float | None = key(10.0, positive, "Bound on normalised rewards.", optional=True)
    gamma_env_normalization: float | None = key(
        None, number(0, 1), "The discount of those returns. None is `gamma`, up to 0.999."
    )
    num_stab_envnorm: float = key(1e-8, positive, "Added to variances.")

    scale_actions: bool = key(True, flag, "Map [-1, 1] to the Box's bounds.", Scope.MODEL)
    max_action_change: Any = key(
        None,
        _each_positive,
        "The most that an action may move in a step, in its own units.",
        Scope.MODEL,
    )
    action_change_penalty: float = key(
        0.0, number(0), "What a move over half the range costs, in spreads of a step's reward."
    )
    clip_eplength: Scheduled | None = key(
        None, whole(1), "A cap on episode length; it truncates.", Scope.TASK, scheduled=True
    )
    reward_transform: Callable[[float], float] | None = key(
        None, function("f(reward) -> reward"), "Changes what is learned from; logs stay raw."
    )
    step_bonus: float = key(
        0.0, number(), "Added to each reward after that, so that going on pays."
    )
    random_start_actions: int = key(
        0, whole(0, MOST), "Up to this many random actions after a reset.", Scope.TASK
    )
    reseed_interval: int | None = key(
        None,
        whole(1),
        "Episodes from one seeded reset to the next. None is 1, or 16 on Atari.",
        Scope.RUN,
    )
    bootstrap_truncated: bool = key(True, flag, "False treats a time limit as a real end.")

    eval_interval: int | None = key(
        None, whole(1), "Steps between evaluations, on a separate environment without exploration."
    )
    eval_environment: Any = key(
        None, env.environment, "What to evaluate on, if another.", Scope.TASK
    )
    eval_env_kwargs: dict[str, Any] | None = key(
        None, env.arguments, "Laid over `env_kwargs` in evaluation.", Scope.TASK
    )
    eval_episodes: int = key(10, whole(1, MOST), "Episodes in an evaluation.")
    model_save_interval: int | None = key(
        10_000, whole(1), "Steps between numbered model folders.", Scope.RUN, optional=True
    )
    keep_models: int | None = key(
        None,
        whole(),
        "How many numbered model folders to keep; `best` and `last` always stay.",
        Scope.RUN,
    )
    allow_new_action_bounds: bool = key(
        False,
        flag,
        "Load a model whose actions had other bounds, and stretch them to these.",
        Scope.LOCAL,
    )
    model_load_path_prefix: str | None = key(
        None, path, "A saved model folder to start from.", Scope.START
    )
    first_step: int | None = key(
        None,
        whole(),
        "The step at which the run begins. `load` sets it to its model's.",
        Scope.START,
    )
    demonstrations: Any = key(None, env.demonstrations, "What to clone first.", Scope.START)
    demonstration_steps: int = key(
        20_000,
        whole(1),
        "The steps in which a controller is asked, beside `total_steps`.",
        Scope.START,
    )
    checkpoint_interval: int | None = key(
        None,
        whole(1),
        "Steps between checkpoints. None spends about 1% of the time on them.",
        Scope.RUN,
    )
    log_dir: str | None = key(
        "logs", path, "Where run folders go. None writes nothing.", Scope.LOCAL, optional=True
    )
    trackers: tuple[str, ...] | None = key(None, _trackers, "Where else to report.", Scope.LOCAL)
    save_models: bool = key(True, flag, "Write model folders.", Scope.RUN)
    tb_log_graph: bool = key(True, flag, "Show the networks' graphs in TensorBoard.", Scope.RUN)
    video_interval: int | None = key(
        None, whole(1), "Steps between videos in TensorBoard.", Scope.LOCAL
    )
    render: bool = key(
        False, flag, "Show the first environment in a window while training.", Scope.LOCAL
    )

    @classmethod
    def from_dict(cls, cfg: Mapping[str, Any]) -> Self:
        """Check a user's dict and fill in the defaults."""
        rules = cls.rules()
        values = folded(canonical(cfg))
        for name, value in values.items():
            if name not in rules:
                raise UsageError(cls._unknown(name))
            if isinstance(value, str | dict | list | tuple) and HIDDEN in repr(value):
                raise UsageError(f"{name} holds {HIDDEN} in the place of a secret. Give it again.")
        if "environment" not in values:
            raise UsageError(
                "The config has no 'environment'. Add one, such as 'CartPole-v1', or pass --env."
            )
        pin(values)
        checked = {name: rules[name].check(name, value) for name, value in values.items()}
        env.attributes_at(checked.get("env_schedules", {}), 0, 1)
        checked.setdefault("num_envs", max(checked.get("workers", 0), 1))
        checked = dict.fromkeys(cls.set_by_rate(checked), checked.get("learning_rate")) | checked
        if checked.get("demonstrations") is not None:
            checked = cls.clone_defaults | checked
        return cls(**checked)

    @classmethod
    @cache
    def rules(cls) -> dict[str, Rule]:
        fields = (field for field in dataclasses.fields(cls) if field.name not in cls.unused)
        return {field.name: field.metadata["rule"] for field in fields}

    @classmethod
    def rules_by_task(cls) -> Rules:
        """Those of `by_task`, but for keys that it never reads, or that a subclass redeclares."""
        later = itertools.takewhile(lambda kind: "by_task" not in vars(kind), cls.__mro__)
        own = {name for kind in later for name in inspect.get_annotations(kind)}
        return {name: x for name, x in cls.by_task.items() if name in cls.rules().keys() - own}

    @classmethod
    def set_by_rate(cls, keys: Mapping[str, Any]) -> list[str]:
        """The keys that the `learning_rate` among these stands for."""
        has_rate = keys.get("learning_rate") is not None
        return [name for name in RATES if has_rate and name in cls.rules()]

    @classmethod
    def first_weights(cls) -> list[str]:
        """The keys that name a source of the first weights."""
        starts = {name: x for name, x in cls.rules().items() if x.scope is Scope.START}
        return [name for name, rule in starts.items() if rule.kind.accepts("folder")]

    def __post_init__(self) -> None:
        if len(given := [x for x in self.first_weights() if getattr(self, x) is not None]) > 1:
            raise UsageError(
                f"{' and '.join(given)} both give the first policy. Keep one, or set one to None."
            )
        if not self.total_steps and self.demonstrations is None:
            raise UsageError("total_steps must be a whole number >= 1, or 0 with demonstrations.")
        if self.encoder_model and self.dict_encoder_model:
            raise UsageError("encoder_model and dict_encoder_model do the same job. Keep one.")
        if self.max_action_change and self.random_start_actions:
            raise UsageError("random_start_actions would pass max_action_change. Keep one.")
        if self.action_change_penalty and getattr(self, "hindsight", False):
            raise UsageError(
                "hindsight would replay rewards without action_change_penalty. Keep one."
            )
        if getattr(self, "choose_from", None) and getattr(self, "exploration_repeat", 1) > 1:
            raise UsageError(
                "exploration_repeat would hold on to a row, which choose_from fills with another "
                "item at each step. Keep one."
            )
        if self.workers > self.num_envs:
            raise UsageError(
                f"workers is {self.workers} but num_envs is {self.num_envs}, and each worker needs "
                f"an environment. Set num_envs to {self.workers} or more."
            )

    def settled(self, given: Collection[str]) -> set[str]:
        """The keys that no rule may change, if the user has given these."""
        of_clone = self.clone_defaults if self.demonstrations is not None else ()
        return {*given, *of_clone, *self.set_by_rate(vars(self))}

    @property
    def steps_per_env(self) -> int:
        """The steps that each environment takes in one iteration."""
        raise NotImplementedError

    @property
    def run_length(self) -> int:
        """The steps of the whole run, also while `learn` does a piece of it."""
        return max(self.total_steps, self.planned_steps or 0)

    @property
    def learned_reward(self) -> Callable[[float], float] | None:
        """`reward_transform` and `step_bonus` as one function, or None if they change nothing."""
        transform, bonus = self.reward_transform, self.step_bonus
        return (lambda reward: (transform or float)(reward) + bonus) if bonus else transform

    @property
    def has_own_layers(self) -> bool:
        encoder = self.encoder_model or self.dict_encoder_model
        return bool(self.actor_model or self.critic_model or encoder)

    @property
    def has_own_actor(self) -> bool:
        """Whether the policy has layers of the user's. DQN's may be given as a critic."""
        acts_by_critic = self.has_replay and hasattr(self, "choose_from") and self.critic_model
        encoder = self.encoder_model or self.dict_encoder_model
        return bool(self.actor_model or encoder or acts_by_critic)

    @property
    def cost_names(self) -> Names:
        """Those of `cost_limit`, if it is a dict."""
        return names_of(getattr(self, "cost_limit", None))

    @property
    def joins_frames(self) -> bool:
        return not self.has_own_layers if self.join_frames is None else self.join_frames

    def memory_needs(self, row_bytes: int) -> dict[str, int]:
        """The least bytes that an iteration takes, by the keys that decide them."""
        return {"num_envs": self.steps_per_env * self.num_envs * row_bytes}

    def settings_at(self, step: int) -> dict[str, Any]:
        """The value of each key that may be a schedule, leaving out those that are None."""
        try:
            return {
                name: rule.at(name, getattr(self, name), step, self.run_length)
                for name, rule in self.rules().items()
                if rule.scheduled and getattr(self, name) is not None
            }
        except UsageError as error:
            raise RunError(str(error)) from None

    def attributes_at(self, step: int) -> dict[str, Any]:
        """The value of each entry of `env_schedules`."""
        try:
            return env.attributes_at(self.env_schedules, step, self.run_length)
        except UsageError as error:
            raise RunError(str(error)) from None

    @classmethod
    def _unknown(cls, name: str) -> str:
        algorithm, used = cls.__name__.removesuffix("Config"), cls.rules()
        if name in cls.unused:
            return f"{algorithm} never reads {name}. Leave it out."
        if name in _ONLY_IN:
            return f"{algorithm} has no {name}. {_ONLY_IN[name]} have it."
        ours = [repr(other) for other in _FOREIGN_NAMES.get(name, []) if other in used]
        if ours:
            return f"Unknown config key {name!r}. Here it is called {' and '.join(ours)}."
        hint = suggestion(name, used) or " docs/config.md lists the keys."
        return f"Unknown config key {name!r} for {algorithm}.{hint}"


@dataclass(frozen=True, kw_only=True)
class OnPolicyConfig(AgentConfig):
    """The keys of agents that learn from one fresh rollout at a time."""

    rollout: int = key(1024, whole(1), "Transitions in one iteration, over all environments.")
    batchsize: int = key(64, whole(1), "Transitions in a minibatch.")
    gae_lambda: float = key(0.95, number(0, 1), "The λ of generalised advantage estimation.")
    num_stab_advnorm: float = key(1e-10, number(0), "Added to the spread of advantages.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "rollout", self.steps_per_env * self.num_envs)

    @property
    def steps_per_env(self) -> int:
        return -(-self.rollout // self.num_envs)

    def memory_needs(self, row_bytes: int) -> dict[str, int]:
        needs = {"rollout": self.rollout * (row_bytes + 4 * max(self.hidden_sizes, default=0))}
        passes = {name: getattr(self, name, 0) for name in ("epochs", "critic_epochs")}
        return needs | {name: 8 * count * self.rollout for name, count in passes.items()}


def _flat(values: Any) -> list[Any]:
    return np.asarray(values, object).ravel().tolist()


def _listed(names: Any) -> list[Any]:
    return [x.strip() for x in names.lower().split(",")] if isinstance(names, str) else list(names)


def canonical(cfg: Mapping[str, Any]) -> dict[str, Any]:
    """The dict with `gae_gamma` under its other name."""
    if not isinstance(cfg, Mapping):
        raise UsageError(
            f"A config is a dict such as {{'environment': 'CartPole-v1'}}, not {cfg!r}."
        )
    if "gae_gamma" in cfg and "gamma" in cfg and cfg["gae_gamma"] != cfg["gamma"]:
        raise UsageError("gae_gamma and gamma are the same key, but differ. Keep one.")
    return {"gamma" if name == "gae_gamma" else name: value for name, value in cfg.items()}


def folded(cfg: Mapping[str, Any]) -> dict[str, Any]:
    """The dict with each entry such as 'env_kwargs.size' laid over the key before its dot."""
    entries = [name for name in cfg if "." in str(name)]
    whole = {name: value for name, value in cfg.items() if name not in entries}
    for entry in entries:
        name, _, inner = entry.partition(".")
        if not isinstance(before := whole.get(name) or {}, Mapping):
            raise UsageError(f"{entry} names a cost or an argument, but {name} is not a dict.")
        whole[name] = {**before, inner: cfg[entry]}
    return whole
