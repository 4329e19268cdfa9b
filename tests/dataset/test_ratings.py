from tuner.core.messages import Message, ToolCall
from tuner.dataset.erasing import Traces, erase
from tuner.dataset.ratings import Rating, RatingStore, Undo

CASES = [{"id": split, "input": f"Where is my {split} parcel?", "split": split} for split in ("train", "dev", "test")]


def rate(store, case, passed, reply="On its way.", rater="first", **fields):
    rating = Rating.of(store.get(case), reply, passed=passed, rater=rater, **fields)
    RatingStore(store).add(rating)
    return rating


def test_a_raters_last_word_counts_and_undoing_it_brings_back_the_one_before(store):
    store.add(CASES)
    ratings, first, second = RatingStore(store), rate(store, "train", True), rate(store, "train", False)
    other = rate(store, "train", True, rater="second")
    assert ratings.ratings() == [second, other]
    before = store.files.ratings.read_bytes()
    ratings.add(Undo(case="train", rater="first", undoes=second.id), first)
    assert RatingStore(store).ratings() == ratings.ratings() == [first, other]
    assert store.files.ratings.read_bytes().startswith(before)
    assert len(store.files.ratings.read_text().splitlines()) == 4


def test_replies_that_differ_only_in_a_tool_call_are_rated_apart(store):
    store.add(CASES)
    for name in ("refund", "track"):
        call = Message(role="assistant", tool_calls=[ToolCall(id="1", name=name, arguments="{}")])
        rate(store, "train", name == "track", reply="", turns=[call])
    assert [row.turns[0].tool_calls[0].name for row in RatingStore(store).ratings()] == ["refund", "track"]


def test_a_key_in_a_reply_is_not_stored(store):
    store.add(CASES)
    rate(store, "train", False, reply="Use sk-" + "a1" * 15)
    assert RatingStore(store).ratings()[0].reply == "Use [key]"


def test_erasing_a_case_takes_its_ratings_and_its_text_in_others(store):
    store.add(CASES)
    rate(store, "train", False, note="It lives at 12 Mill Lane.")
    rate(store, "dev", False, note="As in: Where is my train parcel?")
    erase(store, {"train"}, Traces(store, {"train"}))
    assert [(row.case, row.note) for row in RatingStore(store).rows()] == [("dev", "As in: (purged)")]
