"""Know, or ask: where the input can be read in ways that give different results, Detox stops and asks."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from detox_core.errors import Choice, DetoxError, Question


class Unanswered(DetoxError):
    """Its message gives each choice as Python arguments. The terminal and the pages show `questions`."""

    def __init__(self, *questions: Question) -> None:
        lines = []
        for question in questions:
            lines += [
                question.text,
                *(f"  {choice} -> {_arguments(choice.settings)}" for choice in question.choices),
            ]
        super().__init__("\n".join(lines), code="question")
        self.questions = questions

    def __reduce__(self) -> tuple[type, tuple[Question, ...]]:
        return type(self), self.questions


def _arguments(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def ask(code: str, text: str, *choices: Choice) -> NoReturn:
    """Each choice's settings must settle this question, so that it is never asked twice."""
    raise Unanswered(Question(code, text, choices))


class Pending:
    """Questions from steps that do not depend on each other, so that they are all asked at once."""

    def __init__(self) -> None:
        self._questions: list[Question] = []

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """A question ends this block, and waits for `ask`."""
        try:
            yield
        except Unanswered as error:
            self._questions += [new for new in error.questions if new not in self._questions]

    def ask(self) -> None:
        if self._questions:
            raise Unanswered(*self._questions)
