"""A model's task list. Nothing here needs the rest of opendot, so other agent frameworks can use it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


@dataclass(frozen=True)
class Todo:
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"
    active_form: str = ""


class TodoStore(Protocol):
    """Where a list is kept. Both methods may be called from any thread."""

    def read(self) -> Sequence[Todo]: ...

    def write(self, todos: Sequence[Todo]) -> None: ...


class MemoryTodos:
    """A list that lasts as long as this object."""

    def __init__(self, todos: Sequence[Todo] = ()) -> None:
        self._todos = tuple(todos)

    def read(self) -> Sequence[Todo]:
        return self._todos

    def write(self, todos: Sequence[Todo]) -> None:
        self._todos = tuple(todos)


def render_todos(todos: Sequence[Todo]) -> str:
    """The list as text for a prompt."""
    if not todos:
        return "The todo list is empty."
    done = sum(todo.status == "completed" for todo in todos)
    lines = (f"{_MARKS[todo.status]} {todo.content}" for todo in todos)
    return "\n".join([f"Todos ({done} of {len(todos)} done):", *lines])


def todo_tools(store: TodoStore) -> tuple[Callable[[list[Todo]], str], Callable[[], str]]:
    """`write_todos` and `read_todos` over `store`, as plain typed functions."""

    def write_todos(todos: list[Todo]) -> str:
        """Replace your task list, for work of several steps. active_form is like "Running tests"."""
        store.write(todos)
        return render_todos(todos)

    def read_todos() -> str:
        """Show your task list."""
        return render_todos(store.read())

    return write_todos, read_todos
