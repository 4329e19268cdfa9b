from pathlib import Path

from tests.manual import helpdesk


def test_samples_can_be_written_again_and_never_replace_a_file(tuner):
    assert tuner("samples", "a/b", "--json").json["files"] == ["tickets.csv", "prompt.txt", "app.py"]
    tuner("samples", "a/b")
    Path("app.py").write_text("mine")
    assert "app.py exists" in tuner("samples", code=2).err
    assert Path("app.py").read_text() == "mine" and not Path("tickets.csv").exists()
    assert "is a file" in tuner("samples", "app.py", code=2).err


def test_an_answer_column_with_an_unusual_name_gets_the_flag_that_names_it(tuner):
    tuner("samples")
    tuner("init", "--model", "openai/small")
    assert "add --expected team." in tuner("dataset", "add", "tickets.csv", code=2).err


def test_a_dry_run_asks_for_an_eval_before_it_can_price_an_application(tuner, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    tuner("samples")
    helpdesk.shorten(Path("tickets.csv"), 2)
    tuner("init", "--app", "app.py:route", "--input", "Hello")
    tuner("dataset", "add", "tickets.csv", "--input", "message", "--expected", "team")
    assert "Run `tuner eval` first" in tuner("start", "--dry-run").out
    tuner("eval")
    assert "add gpt-4.1-mini under budget.prices" in tuner("start", "--dry-run").out
