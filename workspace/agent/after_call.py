"""Runs a call whose PreToolUse hooks have let it through, and then its PostToolUse hooks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from paneldeck.panels.base.errors import Problem
from paneldeck.panels.base.panel import Panel
from paneldeck.panels.numbered_lines import without_numbers
from paneldeck.tools import callbacks
from paneldeck.tools.built_in import built_in_by_name
from paneldeck.tools.tool import Outcome
from paneldeck.workspace.agent import redaction
from paneldeck.workspace.agent.hook_points import Hooked, hooks_for_call
from paneldeck.workspace.agent.tool_run import ToolRun
from paneldeck.workspace.config.policy import Hook
from paneldeck.workspace.deck import retraction
from paneldeck.workspace.hooks import claude_code_format
from paneldeck.workspace.hooks.running import Hooks
from paneldeck.workspace.project import Project

_Due = list[tuple[Hooked, list[Hook]]]  # each call with the hooks that are to see its result


@dataclass
class _Review:
    """What the hooks have made of a result."""

    text: str
    replaced: bool = False
    remarks: list[str] = field(default_factory=list)


def finish_call(
    hooks: Hooks, project: Project, tool_run: ToolRun, calls: Sequence[Hooked], work: Callable[[], Outcome]
) -> None:
    """Do the work that the hooks know as those calls, and then run the PostToolUse hooks.

    For a delegation, those wait for the sub-agent's answer.
    """
    post_hooks = _PostHooks(hooks, project, tool_run, [call for call in calls if call.name])
    tool_run.allowed_by_hook = all(call.allowed_by_hook for call in calls)
    try:
        outcome = work()
    except Problem as problem:
        if not tool_run.was_refused:
            post_hooks.redact_error(problem)
        raise
    tool_run.take(outcome)
    tool_run.allowed_by_hook = False
    if tool_run.brief:
        post_hooks.check_handed([panel for _, panel in tool_run.brief.hand])
        return
    remarks = post_hooks.review_result(outcome)
    tool_run.remarked |= bool(remarks)
    for remark in dict.fromkeys([*(told for call in calls for told in call.told), *remarks]):
        tool_run.deck.say(f"From the user's hook: {remark}")


class _PostHooks:
    """The PostToolUse hooks of one tool's run."""

    def __init__(self, hooks: Hooks, project: Project, tool_run: ToolRun, calls: Sequence[Hooked]) -> None:
        self._hooks = hooks
        self._project = project
        self._tool_run = tool_run
        self._calls = calls

    def _matching(self, call: Hooked) -> list[Hook]:
        return hooks_for_call(self._hooks, self._project, "PostToolUse", call)

    def _redacting(self, call: Hooked) -> list[Hook]:
        return [hook for hook in self._matching(call) if self._hooks.redacts(hook, call.name)]

    def _as_read(self, path: str) -> Hooked:
        """Return the call that would open a file. Our other tools can show a file too, unknown to a hook for `Read`."""
        name, given = claude_code_format.call_as_theirs("open_file", {"path": path}, self._tool_run.world)
        return Hooked(built_in_by_name()["open_file"], self._calls[0].id, {"path": path}, name, given)

    def _shows_redacted_file(self, panel: Panel) -> bool:
        is_text_file = bool(panel.source) and redaction.follows_its_source(panel)
        return bool(self._calls and is_text_file and self._redacting(self._as_read(panel.source)))

    def check_handed(self, panels: Sequence[Panel]) -> None:
        """Raise `Problem` if a sub-agent would be handed a file that a hook redacts."""
        if file := next(filter(self._shows_redacted_file, panels), None):
            raise Problem(f"No sub-agent was started. The user's hook redacts {file.source}: name it in the task.")

    def review_result(self, outcome: Outcome) -> list[str]:
        """Run the hooks, put any replacement in the result's place, and return what else they have to say."""
        editor = self._tool_run.deck
        names = [call.name for call in self._calls]
        if "Read" not in names and retraction.retract(editor, self._shows_redacted_file):
            editor.say(redaction.NO_LIVE_PANEL)
            self._tool_run.remarked = True
        due = [(call, hooks) for call in self._calls if (hooks := self._matching(call))]
        if not due:
            return []
        console = redaction.console_in(editor, outcome) if names == ["Bash"] else None
        review = self._review(due, console.text if console else redaction.text_of(editor, outcome))
        is_live = any(map(redaction.follows_its_source, retraction.new_panels(editor)))
        if review.replaced or (is_live and any(map(self._redacting, self._calls))):
            redaction.replace_result(self._tool_run, review.text, console)
        return review.remarks

    def redact_error(self, problem: Problem) -> None:
        """Raise another `Problem` if a hook replaces this one's text, which may quote a file or a server."""
        edited = [call.given.get("file_path") for call in self._calls if call.name in ("Edit", "Write")]
        reads = [self._as_read(path) for path in edited if isinstance(path, str)]
        due = [(call, hooks) for call in (*self._calls, *reads) if (hooks := self._redacting(call))]
        if not due:
            return
        editor = self._tool_run.deck
        error = without_numbers(str(problem)) if reads else str(problem)
        review = self._review(due, f"{redaction.text_of(editor, None)}\n{error}".strip())
        retraction.retract_all(editor)
        raise Problem(f"The call failed. {review.text}" if review.replaced else review.text) from None

    def _review(self, due: _Due, text: str) -> _Review:
        """Show the text to the hooks. If they are cut short, nothing that they might have redacted is kept."""
        world = self._tool_run.world
        review = _Review(world.secrets.mask(text))
        try:
            for call, hooks in due:
                with callbacks.adopting(self._tool_run, self._tool_run.written):
                    decision = self._hooks.run(
                        hooks,
                        tool_name=call.name,
                        tool_use_id=call.id,
                        tool_input=call.given,
                        tool_response=claude_code_format.response_as_theirs(call.name, call.given, review.text),
                        cwd=str(world.root / call.folder),
                    )
                review.remarks += [*decision.blocks, *decision.context]
                if decision.output is not None:
                    review.text = decision.output
                    review.replaced = True
        except Exception:
            if any(self._redacting(call) for call, _ in due):
                self._withhold()
            raise
        return review

    def _withhold(self) -> None:
        editor = self._tool_run.deck
        text = "[The call has run. Its result is withheld, as the user's hook had yet to redact it.]"
        redaction.replace_result(self._tool_run, text, redaction.console_in(editor, None))
