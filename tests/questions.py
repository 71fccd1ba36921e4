"""Helpers for tests of questions."""

import pytest

from detox_core import DetoxError, Study


def asked(spec, run=lambda spec: Study(spec).audit()):
    """The questions that a set-up raises, by code. No choice may lead back to its own question."""
    with pytest.raises(DetoxError) as caught:
        run(spec)
    questions = caught.value.questions
    assert questions, f"refused, not asked: {caught.value}"
    for question in questions:
        assert question.choices
        for choice in question.choices:
            try:
                run(spec.answered(choice))
            except DetoxError as error:
                assert error.questions, f"'{choice}' ends in a refusal: {error}"
                assert question.text not in [again.text for again in error.questions], f"'{choice}' loops"
    return {question.code: question for question in questions}
