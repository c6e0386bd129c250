"""One session that is given task after task, with the context policy on or off."""

from collections import Counter
from dataclasses import dataclass, field

from benchmarks.tasks.grading import lay_out
from paneldeck.workspace import Problem, Workspace

_UNLIMITED = 10**9


class OutOfMoney(Exception):
    pass


@dataclass
class Purse:
    """What both sessions have spent."""

    most: float
    spent: float = 0
    unpriced: int = 0

    def pay(self, cost):
        self.spent, self.unpriced = self.spent + (cost or 0), self.unpriced + (cost is None)
        if self.spent >= self.most:
            raise OutOfMoney


@dataclass
class Attempt:
    counts: Counter = field(default_factory=Counter)
    largest: int = 0
    ending: str = ""  # why it ended, if the model did not end it
    fault: str = ""  # why it is not solved


def policy(on, budget):
    """Off, nothing leaves the context unasked until the model's whole window is full."""
    if on:
        return {"repack": "auto", "budget": budget, "threshold": budget * 7 // 10}
    return {"repack": "threshold", "budget": _UNLIMITED, "threshold": _UNLIMITED}


class Chain:
    def __init__(self, folder, config, unseen, purse, tell):
        """Open a workspace in `folder`, in which the model can read nothing in `unseen`."""
        self.folder, self._purse, self._tell, self._attempt = folder, purse, tell, Attempt()
        denied = {"permissions": {"deny": [f"Read(/{place}/**)" for place in unseen]}}
        self.workspace = Workspace(folder, config=config | denied)
        self.workspace.subscribe(self._take)

    def _take(self, event):
        counts, kind = self._attempt.counts, event["type"].removeprefix("agent_")
        if kind == "usage":
            tokens = event["prompt_tokens"] or event["estimated_tokens"]
            counts.update(steps=1, input=tokens, output=event["completion_tokens"] or 0)
            counts.update(cached=event["cached_tokens"] or 0, cost=event["cost_usd"] or 0)
            counts.update(unpriced=event["cost_usd"] is None)
            self._attempt.largest = max(self._attempt.largest, tokens)
            if event["cost_usd"] is None and not self._purse.unpriced:
                self._tell("This model's price or usage is unknown, so --max-cost cannot stop the run. Ctrl-C does.")
            self._purse.pay(event["cost_usd"])
        elif kind == "tool_result":
            counts.update(errors=event["failed"])
        elif kind == "repack":
            counts.update(repacks=1)
        elif kind in ("notice", "retry"):
            self._tell(event.get("text") or f"{event['reason']} Trying again.")

    def attempt(self, task):
        """Run a task and return the attempt. Raise if no reply came, since that says nothing of the model."""
        if linked := [
            path for path in task.given if not (self.folder / path).parent.resolve().is_relative_to(self.folder)
        ]:
            raise Problem(f"The model has made the folder of {linked[0]} a link that leads out of {self.folder}.")
        lay_out(task.given, self.folder)
        self._attempt = attempt = Attempt()
        try:
            attempt.ending = self.workspace.run(task.prompt).reason
        except Problem as problem:
            if not attempt.counts["steps"]:
                raise
            attempt.ending = str(problem)
        return attempt
