"""What one command has spent, and whether it may spend more.

A call is admitted at the most that it can come to, and settled at what it came to. So a limit holds with any number
of calls in flight, and through the ledger, with any number of processes.
"""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from tuner.core.config.budget import BudgetSettings, Price
from tuner.core.config.models import Route
from tuner.core.config.variables import expand
from tuner.core.errors import RESUMES, BudgetError, InputError
from tuner.core.messages import Reply, Request, Usage
from tuner.models.connection import ANALYST_CAP
from tuner.models.ledger import Account, Ledger, Line, Spent
from tuner.models.limits import FREE, UNLIMITED, Amount, affordable, worst_case
from tuner.models.prices import listed_price, with_cache_rates
from tuner.models.providers import traits
from tuner.models.replies import Call
from tuner.models.sizes import most_tokens
from tuner.models.wire.anthropic import thinking_budget

Result = TypeVar("Result")
_FLAGS = {"calls": "--max-calls", "tokens": "--max-tokens", "cost": "--max-cost", "seconds": "--max-time"}


@dataclass(frozen=True)
class Grant:
    """Leave to make one call, with what is held against the limits until it is settled."""

    call: Call
    account: Account
    held: Spent
    """What stays on the books if no reply comes: a call of unknown cost, at the most that it can come to."""
    cap: int | None
    """The `max_tokens` to send in place of the request's own. A reply that it cuts off must not be used."""
    tight: BudgetError | None
    """Set if a limit made the cap smaller than was wanted."""

    @property
    def request(self) -> Request:
        asked = self.call.request
        capped = asked.params.model_copy(update={"max_tokens": self.cap})
        return asked if self.cap is None else asked.model_copy(update={"params": capped})


class Meter:
    """Admits calls under this command's `limits` and the project's `budget`, and books them.

    Stored replies are free.
    """

    def __init__(
        self, ledger: Ledger, limits: Amount = UNLIMITED, budget: BudgetSettings | None = None, root: Path = Path()
    ) -> None:
        self._root = root
        self.ledger = ledger
        self.limits = limits
        self.reserved = Amount()
        """Held back for later work."""
        self.step = ""
        """What spending is booked under."""
        self.spent = Spent()
        budget = budget or BudgetSettings()
        self.budget = Amount.limit(budget.max_calls, budget.max_tokens, budget.max_cost)
        self.limited = limits.least(self.budget).limited
        self._prices = budget.prices
        self._began = time.monotonic()
        self._held = Spent()
        self._lines: dict[tuple[str, str], Spent] = {}
        self._changed = threading.Condition()

    @property
    def total(self) -> Usage:
        """What this command has used. `calls` includes the attempts that brought no reply."""
        return Usage(**{name: getattr(self.spent, name) for name in Usage.model_fields})

    @property
    def lines(self) -> list[Line]:
        return [Line(stage=stage, model=model, spent=spent) for (stage, model), spent in dict(self._lines).items()]

    @property
    def counts_tokens(self) -> bool:
        return "tokens" in self.limited or "cost" in self.limited

    def left(self) -> Amount:
        """Return what all limits still allow, with what is reserved still in it."""
        return self._own_left().least(self._project_left())

    def seconds_left(self) -> float:
        """Return the time that is left, or raise once there is none."""
        if (left := self.limits.seconds - self.reserved.seconds - (time.monotonic() - self._began)) <= 0:
            raise self._refusal("seconds")
        return left

    def price(self, route: Route) -> Price | None:
        """Return the model's price. Raises if there is none and a cost limit needs one."""
        name = expand(route.model.name, strict=False)
        if (price := self._prices.get(name)) is None:
            price = FREE if traits(route.provider, self._root).free else listed_price(route.provider.type, name)
        if price is None and "cost" in self.limited:
            raise InputError(
                f"tuner can't enforce a cost limit, because {name} has no price.",
                f'Add `"{name}": {{input: …, output: …}}` under budget.prices in tuner.yaml, per million tokens.',
            )
        return price and with_cache_rates(price, route.provider.type, name)

    def cost_of(self, route: Route, reply: Reply) -> float | None:
        """Return what a reply cost: what the provider says it charged, or else what its tokens come to."""
        price = self.price(route)
        if reply.cost or not price or (any(price.dearest) and not reply.usage.tokens):
            return reply.cost
        return price.of(reply.usage)

    def admit(self, calls: Sequence[Call]) -> list[Grant]:
        """Grant as many of the first calls as fit: at least one, after a wait for those in flight, or `BudgetError`."""
        fitting = partial(self._fitting, calls)
        while True:
            self.seconds_left()
            held = self._held
            if grants := self.ledger.commit(fitting) if self.budget.limited else fitting():
                return grants
            with self._changed:
                if self._held is held:
                    self._changed.wait(0.1)

    def settle_with(self, outcomes: Sequence[tuple[Grant, Spent]], store: Callable[[], Result]) -> Result:
        """Book the calls in one transaction with what `store` writes.

        Until then they count at what was held for them.
        """

        def book() -> Result:
            for grant, spent in outcomes:
                self.ledger.add(grant.account, spent.plus(grant.held, -1) if self.budget.limited else spent)
            return store()

        try:
            return self.ledger.commit(book) if outcomes else store()
        finally:
            with self._changed:
                for grant, spent in outcomes:
                    self._held, self.spent = self._held.plus(grant.held, -1), self.spent.plus(spent)
                    line = grant.account.stage, grant.account.model
                    self._lines[line] = self._lines[line].plus(spent) if line in self._lines else spent
                self._changed.notify_all()

    def settle(self, *outcomes: tuple[Grant, Spent]) -> None:
        self.settle_with(outcomes, lambda: None)

    def cost(self, grant: Grant, reply: Reply) -> Spent:
        connection, usage = grant.call.connection, reply.usage
        if self.counts_tokens and not usage.tokens:
            connection.fatal = InputError(
                f"tuner can't enforce a token or cost limit, because {grant.call.model} does not report its tokens.",
                "Use --max-calls or --max-time instead.",
            )
            return grant.held
        if self.counts_tokens:
            connection.surplus = max(connection.surplus, connection.surplus + usage.tokens - grant.held.tokens)
        price, cost = self.price(connection.route), self.cost_of(connection.route, reply)
        if cost and price and (expected := price.of(usage)):
            connection.markup = max(connection.markup, cost / expected)
        return Spent(**dict(usage), cost=cost or 0, unpriced=int(cost is None))

    def _fitting(self, calls: Sequence[Call]) -> list[Grant]:
        grants: list[Grant] = []
        with self._changed:
            while len(grants) < len(calls) and (grant := self._grant(calls[len(grants)])):
                grants.append(grant)
        return grants

    def _grant(self, call: Call) -> Grant | None:
        """Hold the most that a call can come to. None if it does not fit beside the calls in flight."""
        known = self.price(call.connection.route)
        price = (known or FREE).times(call.connection.markup)
        asked = call.request.params.max_tokens or call.connection.longest
        read = wanted = 0
        if self.counts_tokens:
            read = most_tokens(call.request) + call.connection.surplus
            wanted = 0 if call.request.embed else asked or _cap(call)
        elif call.connection.ends_early and call.is_analysts:
            wanted = asked or _cap(call)
        written, tight = wanted, None
        if self.limited and (kind := worst_case(read, wanted, price).over(room := self.left() - self.reserved)):
            if self._held.calls:
                return None
            written, tight = affordable(read, wanted, price, room), self._refusal(kind, worst_case(read, wanted, price))
            if not written:
                raise tight
        most, free = worst_case(read, written, price).cost, known is not None and not any(known.dearest)
        held = Spent(calls=1, input_tokens=read, output_tokens=written, cost=most, unpriced=int(not free))
        account = Account(call.step or self.step, call.stage, call.model, call.case)
        if self.budget.limited:
            self.ledger.add(account, held)
        self._held = self._held.plus(held)
        return Grant(call, account, held, written if written and written != asked else None, tight)

    def _own_left(self) -> Amount:
        return self.limits - _amount(self.spent.plus(self._held)) - Amount(seconds=time.monotonic() - self._began)

    def _project_left(self) -> Amount:
        return self.budget - _amount(self.ledger.total()) if self.budget.limited else UNLIMITED

    def _refusal(self, kind: str, wanted: Amount | None = None) -> BudgetError:
        if wanted and getattr(self._project_left(), kind) < getattr(self._own_left(), kind):
            return BudgetError(
                f"The project's budget of {self.budget.words(kind)} is reached.",
                f"Raise `budget.max_{kind}` in tuner.yaml to continue. `tuner spend` shows where it went.",
            )
        return BudgetError(
            f"The limit of {self.limits.words(kind)} is reached.",
            f"The same command {RESUMES}; {_FLAGS[kind]} sets the limit.",
        )


def _cap(call: Call) -> int:
    """Choose the `max_tokens` for a request that has none."""
    cap, thinking = call.connection.cap, thinking_budget(call.request.params.extra)
    return (call.connection.analyst_most or max(cap, ANALYST_CAP) + thinking) if call.is_analysts else cap + thinking


def _amount(spent: Spent) -> Amount:
    return Amount(spent.calls, spent.tokens, spent.cost)
