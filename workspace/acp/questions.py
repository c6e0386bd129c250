"""Puts approvals and questions to the user of an editor, as permission requests or forms."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import acp
from acp import schema

from paneldeck.panels.base.text import fenced
from paneldeck.workspace.acp import forms
from paneldeck.workspace.acp.updates import Updates, text_content
from paneldeck.workspace.approvals.questions import Answer, Question
from paneldeck.workspace.events import Notice

_MOST_OPTIONS = 12  # a question with more is not put to an editor that has no forms
REQUEST_ERRORS = (acp.RequestError, ConnectionError, ValueError)  # the editor refused, has gone, or answered nonsense


class Questions:
    """One session's questions. Each is asked only once the updates before it have been sent."""

    def __init__(self, client: acp.Client, session_id: str, updates: Updates) -> None:
        self._client = client
        self._session_id = session_id
        self._updates = updates
        self._question_numbers = itertools.count(1)

    async def _request_choice(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        """Ask the editor about a call, and return the id of the chosen option, or None if none was chosen."""
        await self._updates.sent()
        try:
            answer = await self._client.request_permission(session_id=self._session_id, tool_call=call, options=options)
        except REQUEST_ERRORS as error:
            self._updates.take(Notice(f"The editor could not show the question, so the answer is no: {error}"))
            return None
        return answer.outcome.option_id if isinstance(answer.outcome, schema.AllowedOutcome) else None

    async def _ask_without_call(self, title: str, detail: str, options: list[schema.PermissionOption]) -> str | None:
        """Ask a question that belongs to no tool call. The protocol asks only about calls, so one is made up for it."""
        call_id = f"question-{next(self._question_numbers)}"
        content = [text_content(detail)] if detail else []
        self._updates.put(schema.ToolCallStart(tool_call_id=call_id, title=title, kind="other", content=[*content]))
        try:
            call = schema.ToolCallUpdate(tool_call_id=call_id, title=title, content=[*content])
            return await self._request_choice(call, options)
        finally:
            self._updates.put(schema.ToolCallProgress(tool_call_id=call_id, status="completed"))

    async def approve(self, question: Question) -> Answer:
        labels = {"y": "Allow", "a": f"Always {question.always}", "n": "Reject"} | dict(question.labels)
        options = [schema.PermissionOption(option_id="once", name=labels["y"], kind="allow_once")]
        if question.always:
            options.append(schema.PermissionOption(option_id="always", name=labels["a"], kind="allow_always"))
        options.append(schema.PermissionOption(option_id="no", name=labels["n"], kind="reject_once"))
        if call := self._updates.asking_about(question):
            chosen = await self._request_choice(call, options)
        else:
            chosen = await self._ask_without_call(question.title, question.detail and fenced(question.detail), options)
        if chosen == "always" and question.always:
            return Answer("always")
        return Answer("once" if chosen == "once" else "no")

    async def ask_in_form(self, question: str, options: Sequence[str]) -> str | None:
        await self._updates.sent()
        mode = schema.ElicitationFormSessionMode(session_id=self._session_id, requested_schema=forms.form_for(options))
        return forms.answer_in(await self._client.create_elicitation(message=question, mode=mode))

    async def ask_with_buttons(self, question: str, options: Sequence[str]) -> str | None:
        """Offer the options as the answers to a permission request. Return None if there are none or too many."""
        if not 0 < len(options) <= _MOST_OPTIONS:
            self._updates.take(
                Notice(f"{question} (The editor cannot ask that. Put the answer in your next message or command.)")
            )
            return None
        by_id = {str(number): option for number, option in enumerate(options)}
        offered = [schema.PermissionOption(option_id=key, name=name, kind="allow_once") for key, name in by_id.items()]
        skip = schema.PermissionOption(option_id="skip", name="None of these", kind="reject_once")
        chosen = await self._ask_without_call(question, "", [*offered, skip])
        return by_id.get(chosen or "")
