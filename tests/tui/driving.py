"""Using the chat as a person does: by keys, and by what is on the screen."""

import asyncio
import json
import time

from textual import events

from opendot.tui.dialogs.choice import Choice

_PATIENCE = 90


def writing(path, content):
    """A message that makes the scripted model write a file."""
    return f"call write {json.dumps({'path': path, 'content': content})}"


class Chat:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def transcript(self):
        """All of it, also what has scrolled away."""
        return "\n".join(line.plain for block in self.app.transcript.blocks for line in block.draw(200))

    async def until(self, condition):
        deadline = time.monotonic() + _PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline and not self.app._exception, self.screen
            await asyncio.sleep(0.01)
        return value

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def press(self, *keys):
        await self.pilot.press(*keys)

    def type(self, text):
        """In one burst, as over a slow connection."""
        names = {"\r": "enter", "\b": "backspace", " ": "space"}
        for character in text:
            self.app.post_message(events.Key(names.get(character, character), character))

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause()

    async def enter(self, line):
        """Sends a line, once any dialog has closed."""
        await self.until(lambda: len(self.app.screen_stack) == 1)
        self.app.prompt.put(line)
        await self.press("enter")

    async def idle(self):
        await self.until(lambda: not self.app.activity.doing)

    async def say(self, line):
        """Sends a message or a `!command`, and waits for it to end."""
        before = len(self.app.transcript.blocks)
        await self.enter(line)
        await self.until(lambda: len(self.app.transcript.blocks) > before)
        await self.idle()

    async def dialog(self, heading):
        """Waits until the dialog with that in its heading takes answers."""
        await self.until(lambda: heading in getattr(self.app.screen, "heading", ""))
        await self.sees(heading)
        dialog = self.app.screen
        await self.until(lambda: dialog.listening if isinstance(dialog, Choice) else dialog.focused)
        return dialog

    async def answer(self, heading, *keys):
        await self.dialog(heading)
        await self.press(*keys)

    async def pick(self, heading, search):
        await self.dialog(heading)
        self.type(f"{search}\r")
