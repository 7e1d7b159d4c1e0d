import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawjury.errors import InputError
from clawjury_orchestrator.gateway import Reason
from clawjury_orchestrator.gateway.budget import Budget, Spent
from tests.support.gateway import CALL_USD, serving


async def test_a_jobs_budget_holds_under_concurrency(model):
    totals = []

    async def spend(served):
        async with served.trial() as trial:
            while not trial.calls.ended.done():
                await asyncio.gather(*(trial.ask(stream=True, max_tokens=20) for _ in range(4)))
        return trial.calls

    budget = Budget(25.5 * CALL_USD, 5 * CALL_USD, lambda: totals.append(budget.spent_usd))
    async with serving(model, budget=budget) as served:
        trials = await asyncio.gather(*(spend(served) for _ in range(12)))
    assert len(model.requests) == sum(calls.usage.calls for calls in trials) == 21
    assert totals == pytest.approx([CALL_USD * count for count in range(6, 27)])
    assert {calls.ended.result().reason for calls in trials} == {Reason.JOB_BUDGET}
    assert budget.is_spent and not any(calls.provider_fault for calls in trials)


async def test_a_trials_budget_stops_that_trial_at_its_next_call(model):
    async with serving(model, trial_budget_usd=2 * CALL_USD) as served:
        for _ in range(2):
            async with served.trial() as trial:
                assert [(await trial.ask())[0] for _ in range(2)] == [200, 200]
                assert not trial.calls.ended.done()
                assert (await trial.ask())[0] == 402
            assert trial.calls.ended.result().reason is Reason.TRIAL_BUDGET
    assert len(model.requests) == 4


async def test_without_prices_cost_is_unknown_and_a_budget_is_refused(model):
    async with serving(model, {"prices": ()}) as served, served.trial() as trial:
        await trial.ask()
    assert trial.calls.usage.cost_usd is None and "cost_usd" not in trial.trace.metrics
    with pytest.raises(InputError, match="needs the prices of 'named'"):
        async with serving(model, {"prices": ()}, trial_budget_usd=1):
            pass


@given(st.integers(1, 100), st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20), st.integers(0, 5))))
def test_only_the_last_call_to_start_can_pass_the_limit(limit, calls):
    budget, started = Budget(limit), []

    async def call(cost, margin, turns):
        async with budget.reserve(cost + margin):
            started.append(cost)
            for _ in range(turns):
                await asyncio.sleep(0)
            budget.charge(cost)

    async def all_at_once():
        return await asyncio.gather(*(call(*each) for each in calls), return_exceptions=True)

    refused = [outcome for outcome in asyncio.run(all_at_once()) if outcome]
    assert sum(started[:-1]) < limit
    assert all(isinstance(outcome, Spent) and budget.spent_usd >= limit for outcome in refused)
