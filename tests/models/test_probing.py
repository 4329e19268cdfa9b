"""Before a stored reply is reused, its server is asked which model answers today."""

import pytest

from tests.endpoint import Raw
from tests.models.rig import Rig, refusal
from tuner.core.errors import BudgetError
from tuner.models.backend import OutageError
from tuner.models.limits import Amount


@pytest.fixture
def later(tmp_path, endpoint):
    """Makes the next command, after one that stored a reply."""
    Rig(tmp_path, endpoint.url).ask()
    assert not endpoint.probes
    return lambda **options: Rig(tmp_path, endpoint.url, **options)


def test_a_swap_is_noticed_although_every_reply_is_stored(later, endpoint):
    endpoint.model, endpoint.script = "swapped", lambda body: "new"
    assert ((rig := later()).ask().text, len(endpoint.probes)) == ("new", 1)
    assert "now served by swapped" in rig.events[0].text


def test_one_small_metered_probe_serves_a_whole_command(later, endpoint):
    rig = later()
    rig.ask_all(["hi"] * 8)
    assert (endpoint.calls, [probe["max_tokens"] for probe in endpoint.probes]) == (1, [16])
    assert [(line.stage, line.spent.calls) for line in rig.meter.lines] == [("probe", 1)]


def test_a_model_that_has_answered_in_this_command_is_not_probed(later, endpoint):
    rig = later()
    rig.ask("new"), rig.ask()
    assert not endpoint.probes


def test_a_model_that_cannot_think_in_so_few_tokens_is_asked_with_its_own_settings(later, endpoint):
    too_few = refusal(400, "Could not finish the message because max_tokens or model output limit was reached.")
    endpoint.probe_script = lambda body: too_few if "max_tokens" in body else "OK"
    assert (later().ask().text, len(endpoint.probes), endpoint.calls) == ("ok", 2, 1)


def test_a_probe_keeps_to_the_limits(later, endpoint):
    with pytest.raises(BudgetError):
        later(limits=Amount.limit(tokens=3)).ask()
    assert not endpoint.probes


def test_a_server_that_is_down_is_an_outage_and_is_asked_once(later, endpoint):
    endpoint.probe_script = lambda body: Raw(500, "down")
    assert {type(error) for error in later().ask_all(["hi"] * 4)} == {OutageError}
    assert len(endpoint.probes) == 1


def test_without_the_key_the_stored_reply_stands_and_that_is_said(later, endpoint):
    rig = later(api_key_env="NO_SUCH_KEY")
    assert (rig.ask().text, endpoint.probes) == ("ok", [])
    assert "didn't check whether m is" in rig.events[0].text and rig.client.unasked == [rig.events[0].text]
