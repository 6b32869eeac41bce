"""Commands that choose who answers: the provider, the model and the persona."""

import asyncio
import os
from typing import TYPE_CHECKING

from textual.content import Content

from opendot.agent.catalogue import catalogue, describe, local_models
from opendot.agent.model import ModelInfo, NoModel
from opendot.agent.providers import PROVIDERS, Provider, provider_named
from opendot.agent.threads import in_thread
from opendot.errors import OpendotError, UsageError
from opendot.settings import save_key
from opendot.tui import preferences
from opendot.tui.blocks.block import Note
from opendot.tui.dialogs.form import Field, Form, Values
from opendot.tui.dialogs.picker import Item, Picker
from opendot.tui.text import ACCENT, BLANK, FAINT, GOOD, MUTED, from_home, link, one_line, short, styled

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp


async def check_model(app: "ChatApp", *, offer: bool | None) -> bool:
    """Whether a model is ready. If none is, `offer` leads to a provider; None does so unless the user is busy."""
    try:
        await app.agent.connect()
        app.unconnected = False
    except OpendotError as error:
        app.unconnected = True
        blocks = app.transcript.blocks[1:]
        warnings = [block for block in blocks if isinstance(block, Note) and block.tone == "warning"]
        undisturbed = not (app.prompt.text or app.agent.running or app.screen_stack[1:] or blocks != warnings)
        if isinstance(error, NoModel) and (offer or (offer is None and undisturbed)):
            await provider(app, styled(f"{error.message} Choose a provider to begin."))
        if app.unconnected and not app.agent.running:
            for earlier in warnings:
                if earlier.text == error.message:
                    app.transcript.discard(earlier)
            app.note(error.message, "warning", error.hint)
    app.take_stock()
    return not app.unconnected


async def provider(app: "ChatApp", intro: Content = BLANK) -> None:
    keys = app.agent.settings.keys
    items = [
        Item(
            each,
            styled(each.title),
            styled("on this machine", MUTED)
            if each.local_url
            else styled("✓ key set" * bool(each.key(keys)), GOOD),
        )
        for each in PROVIDERS
    ]
    while chosen := await app.ask(Picker("Connect a provider", items, intro=intro)):
        if chosen.local_url:
            await _choose_local(app, chosen)
            return
        if await _ask_key(app, chosen):
            wanted = app.agent.model or ""
            known = describe(wanted)
            its_own = (known.provider if known else wanted.partition("/")[0]) == chosen.name
            await _use(app, wanted if its_own else chosen.default_model or "")
            return


async def _choose_local(app: "ChatApp", provider: Provider) -> None:
    settings = app.agent.settings
    served = [
        model for model in await in_thread(lambda: local_models(settings)) if model.provider == provider.name
    ]
    if not served:
        hint = f"Start it and load a model. If it listens elsewhere, set {provider.base_variable}."
        app.note(f"{provider.title} offers no model at {provider.base(settings.keys)}.", "error", hint)
    elif name := await app.ask(Picker(provider.title, [_item(app, model, local=True) for model in served])):
        await _use(app, name)


async def _ask_key(app: "ChatApp", provider: Provider) -> bool:
    """False if the user backs out."""
    settings = app.agent.settings
    known = provider.key(settings.keys)

    async def accept(values: Values) -> None:
        key = values["key"]
        if known and not key:
            return
        if not (key.isascii() and key.isprintable() and len(key.split()) == 1):
            raise UsageError("That is not a key.", "Copy it again from the page above.")
        if values["save"]:
            save_key(settings.home, provider.key_variable, key)
            if os.environ.get(provider.key_variable, key) != key:
                app.note(
                    f"{provider.key_variable} is set in your environment, and wins in later runs.", "warning"
                )
        app.agent.set_key(provider.key_variable, key)

    fields = [
        Field(
            "key",
            "API key",
            "secret",
            example="Leave empty to keep the present one" if known else "Paste it here",
        ),
        Field("save", "Keep it for later runs, readable only by you", "switch", "on"),
    ]
    intro = Content.assemble("Get a key at ", link(provider.key_page))
    intro += styled(f"\nIf kept, it goes in {from_home(settings.home / 'keys.json')}.", MUTED)
    return bool(await app.ask(Form(f"Connect {provider.title}", fields, intro=intro, accept=accept)))


def _item(app: "ChatApp", model: ModelInfo, *, local: bool = False) -> Item[str]:
    keyed = local or provider_named(model.provider).key(app.agent.settings.keys)
    priced = model.input_price is not None and model.output_price is not None
    price = f"${model.input_price:.2f} / ${model.output_price:.2f}" if priced else "local" * local
    aside = styled(f"{short(model.window) if model.window else '':>5} {price:>17}", MUTED if keyed else FAINT)
    style = f"bold {ACCENT}" if model.name == app.agent.model else "" if keyed else MUTED
    return Item(model.name, styled(one_line(model.name), style), aside)


async def model(app: "ChatApp", name: str) -> None:
    hosted = await in_thread(catalogue)
    name = name or await _pick_model(app, hosted) or ""
    settings = app.agent.settings
    needed = next((provider_named(each.provider) for each in hosted if each.name == name), None)
    keyless = needed and not (
        needed.key(settings.keys) or needed.base(settings.keys) or settings.api_base or settings.api_key
    )
    if name and not (needed and keyless and not await _ask_key(app, needed)):
        await _use(app, name)


async def _pick_model(app: "ChatApp", hosted: list[ModelInfo]) -> str | None:
    """Opens at once. What local servers offer joins when they have answered."""
    settings, defaults = app.agent.settings, {each.default_model for each in PROVIDERS}

    def rank(model: ModelInfo) -> tuple[bool, ...]:
        return (
            model.name != app.agent.model,
            not provider_named(model.provider).key(settings.keys),
            model.name not in defaults,
        )

    items = [_item(app, model) for model in sorted(hosted, key=rank)]
    picker = Picker(
        "Model",
        items,
        intro=styled("Window, and price per million tokens in / out. Dim ones need a key.", MUTED),
        typed=lambda name: Item(name, styled(f"Use {one_line(name)}"), styled("as typed", MUTED)),
    )

    async def add_local() -> None:
        served = await in_thread(lambda: local_models(settings))
        picker.offer([*(_item(app, model, local=True) for model in served), *items])

    adding = asyncio.ensure_future(add_local())
    try:
        return await app.ask(picker)
    finally:
        adding.cancel()


async def _use(app: "ChatApp", name: str) -> None:
    """A model that cannot be used leaves the one before in place."""
    agent, before = app.agent, app.agent.model
    agent.set_model(name)
    try:
        await agent.connect()
    except OpendotError:
        if before:
            agent.set_model(before)
        raise
    app.unconnected = False
    if not agent.settings.api_base:
        preferences.remember(agent.settings.home, "model", name)
    app.note(f"The model is now {name}.", "good", "It answers from the next turn on." * agent.running)
    app.take_stock()


async def persona(app: "ChatApp", name: str) -> None:
    agent = app.agent
    items = [Item("none", styled("none"), detail=styled("opendot as it comes.", MUTED))] + [
        Item(
            each.name,
            styled(each.name),
            styled(one_line(each.model or ""), MUTED),
            styled(each.description, MUTED),
        )
        for each in agent.personas.values()
    ]
    if chosen := name or await app.ask(
        Picker("Persona", items, current=agent.persona.name if agent.persona else None)
    ):
        agent.set_persona(None if chosen == "none" else chosen)
        app.note(f"Working as {agent.persona.name}." if agent.persona else "Working with no persona.", "good")
        await check_model(app, offer=False)
