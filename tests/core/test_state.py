"""The state of a live function changes with whatever it can reach, and with nothing else."""

import sys
from functools import partial
from types import ModuleType

import numpy as np
import openai
import pytest

from tuner.core.fingerprints import is_known
from tuner.core.usercode import state
from tuner.core.usercode.state import function_state, state_of

WAYS = {
    "closure": "def make(v):\n return lambda: v\nf = make(VALUE)",
    "global behind a helper": "v = VALUE\ndef g(): return [v for _ in 'x']\ndef f(): return g()",
    "default": "def f(*, v=VALUE): pass",
    "partial": "f = partial(print, v={'deep': [{VALUE}]})",
    "bound method": "class A:\n def m(self): pass\na = A(); a.v = VALUE; f = a.m",
    "class attribute": "class A:\n v = VALUE\n def __call__(self): pass\nf = A()",
    "cached": "import functools\nv = VALUE\n@functools.cache\ndef f(): return v",
    "module": "import own_settings\nown_settings.v = VALUE\ndef f(): return own_settings.v",
    "variable": "import os\nsetenv('OWN_TONE', str(VALUE))\ndef f(): return os.getenv('OWN_TONE')",
    "variable that a library reads": "setenv('OPENAI_BASE_URL', 'http://127.0.0.1:VALUE')\nf = lambda: openai.OpenAI()",
    "array": "a = np.zeros(5000); a[2500] = VALUE; f = lambda: a",
    "client": "c = openai.OpenAI(base_url=f'http://127.0.0.1:{VALUE}', api_key=str(object())); f = lambda: c",
}


@pytest.mark.parametrize("source", WAYS.values(), ids=WAYS)
def test_a_changed_value_is_seen(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "own_settings", ModuleType("own_settings"))

    def made(value):
        names = {"__name__": "cell", "partial": partial, "np": np, "openai": openai, "setenv": monkeypatch.setenv}
        exec(source.replace("VALUE", str(value)), names)
        return function_state(names["f"])

    assert made(1) == made(1) != made(2)


def test_what_is_too_large_to_hash_is_unknown(monkeypatch):
    monkeypatch.setattr(state, "_MOST_BYTES", 1000)
    assert not is_known(state_of(np.zeros(1000)))
