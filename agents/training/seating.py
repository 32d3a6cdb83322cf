"""The defaults that follow from a game, and the keys that do not work with several seats."""

from collections.abc import Collection
from typing import Any

from agents.config import AgentConfig, OnPolicyConfig
from agents.deploy.rivals import check_opponents
from agents.envs.checked import blaming
from agents.envs.source import EnvSource
from agents.envs.table import STATE, Table
from agents.errors import UsageError
from agents.games.match import Seating

SELF_PLAY, _COPIES, _EVALUATIONS, _EVALUATED_GAMES = 0.3, 16, 20, 100
_ENTROPY = 0.15  # with less, self-play settles on a few lines, and loses the others
_ONE_PLAYER_ONLY = {
    "cost_limit": "Costs are not read from games. Take PPO, TRPO or DQN.",
    "demonstrations": "Give the rule as one of the opponents instead.",
    "hindsight": "Leave it out.",
    "env_schedules": "Train in stages, each from the model of the last.",
    "clip_eplength": "Give the game a limit of its own.",
    "random_start_actions": "Let the game's reset() make them.",
    "max_action_change": "Limit actions inside the game.",
    "action_change_penalty": "Charge for changes inside the game.",
    "render": "Set video_interval instead.",
}


def check_no_seats(config: AgentConfig, name: str) -> None:
    given = {"players": config.players, "opponents": config.opponents != "random"}
    for key in filter((given | {"self_play": config.self_play}).get, [*given, "self_play"]):
        raise UsageError(f"{key} is for PettingZoo games, and {name} has one player.")


def seating_of(
    config: AgentConfig, settled: Collection[str], source: EnvSource, table: Table
) -> tuple[Seating, dict[str, Any]]:
    """And the keys that follow from the game."""
    for name, fix in _ONE_PLAYER_ONLY.items():
        if getattr(config, name, None) or (name == "cost_limit" and hasattr(config, name)):
            raise UsageError(f"{name} does not work with several players. {fix}")
    with blaming(lambda _: f"The game {source.name} failed in random play"):
        competes, offers_mask = table.competes, table.offers_mask
    check_opponents(table, source.opponents, takes_turns=competes)
    players = len(table.players)
    if config.self_play and players == 1:
        raise UsageError("self_play needs two seats or more in players.")
    copies = 1 if config.has_replay or source.is_object else _COPIES
    chosen: dict[str, Any] = {"self_play": SELF_PLAY if competes else 0.0}
    if offers_mask and hasattr(config, "action_mask"):
        chosen["action_mask"] = True
    if table.has_state and "critic_only" in config.rules() and not config.sets:
        chosen["critic_only"] = (STATE,)
    if competes and isinstance(config, OnPolicyConfig) and hasattr(config, "entropy_factor"):
        chosen["entropy_factor"] = _ENTROPY
    if competes and not source.is_object:
        chosen["eval_interval"] = max(config.run_length // _EVALUATIONS, 2048)
        chosen["eval_episodes"] = _EVALUATED_GAMES
    is_open = {name for name in chosen if name not in settled}
    is_open |= {"self_play"} if config.self_play is None else set()
    chosen = {name: value for name, value in chosen.items() if name in is_open}
    copies = -(-config.num_envs // players) if "num_envs" in settled else copies
    if source.is_object and copies > 1:
        raise UsageError("num_envs needs more copies of the game. Pass a function that makes one.")
    if (seats := max(copies, config.workers) * players) != config.num_envs:
        chosen["num_envs"] = seats
    return Seating(players, competes, chosen.get("self_play", config.self_play) or 0.0), chosen
