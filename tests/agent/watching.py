"""Ways to follow a turn's events."""

from opendot.agent.events import TurnFinished


async def events_of(agent, text, on=None, **options):
    """All events of one turn. `on` maps a type of event to what to do at the first of that type."""
    on, seen = dict(on or {}), []
    async for event in agent.send(text, **options):
        seen.append(event)
        if react := on.pop(type(event), None):
            react()
    assert isinstance(seen[-1], TurnFinished)
    return seen


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]
