"""A real OpenEnv server for the tests: guess a number. It runs in .venv/openenv, on the socket that it is handed."""

import socket
import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app


class Guess(Action):
    number: int


class Hint(Observation):
    hint: str


class Game(Environment):
    games = 0

    def reset(self, seed=None, episode_id=None, secret=None, counted=False):
        Game.games += 1
        self.secret = secret or seed % 3 + 1
        return Hint(hint=f"Guess a number. This is game {Game.games}." if counted else "Guess a number.")

    def step(self, action, timeout_s=None):
        if action.number < 0:
            raise RuntimeError("the game broke")
        if action.number == self.secret:
            return Hint(hint="right", reward=1, done=True)
        return Hint(hint="higher" if action.number < self.secret else "lower")

    @property
    def state(self):
        return State()


if __name__ == "__main__":
    # With OpenEnv's default of one session at a time.
    config = uvicorn.Config(create_fastapi_app(Game, Guess, Hint), log_level="warning")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
