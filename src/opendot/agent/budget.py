"""The limits on a run. Sub-agents and compaction spend from the same budget."""

from opendot.agent.events import StopReason, Usage
from opendot.errors import OpendotError
from opendot.settings import Settings


class LimitReached(OpendotError):
    exit_code = 4

    def __init__(self, reason: StopReason, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.reason = reason


class Budget:
    """Spend and tokens add up over an agent's life. Steps are counted afresh for each turn."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._unpriced: set[str] = set()
        self.spent = Usage()
        self.steps = 0

    def check(self) -> None:
        """Raises `LimitReached` unless there is room for another model call."""
        self.check_spending()
        if self.steps >= self._settings.max_steps:
            message = f"step limit reached: {self._settings.max_steps} in one turn."
            raise LimitReached("step_limit", message, "Raise it with --max-steps.")

    def check_spending(self) -> None:
        """The same for a call that is no new step."""
        limits, spent = self._settings, self.spent
        if limits.max_usd is not None and spent.cost_usd >= limits.max_usd:
            message = f"budget exceeded: ${spent.cost_usd:.4f} spent of ${limits.max_usd:g}."
            raise LimitReached("budget_exceeded", message, "Raise it with --usd.")
        if limits.max_tokens is not None and spent.tokens >= limits.max_tokens:
            message = f"token limit exceeded: {spent.tokens:,} used of {limits.max_tokens:,}."
            raise LimitReached("token_limit", message, "Raise it with --tokens.")

    def unpriced(self, model: str) -> str | None:
        """What to tell the user, once, when a spend limit cannot see what `model` costs."""
        if self._settings.max_usd is None or model in self._unpriced:
            return None
        self._unpriced.add(model)
        return f"{model} has no known price, so --usd counts it as free. Limit it with --tokens instead."
