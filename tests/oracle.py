"""What the manual allows to be pushed, judged only from what people did and what the models were shown.

It imports nothing of the product, so that the two cannot share a mistake.
"""

from dataclasses import dataclass, field


@dataclass
class Work:
    """One bug, which someone has mentioned or asked to have fixed."""

    thread: str
    person: str | None
    """The listed person for whom it is done, if that is known."""
    asked: bool
    has_begun: bool = False
    addressed: bool = False
    began_under_approval: bool = False
    ended_by: str = ""
    approvals: dict = field(default_factory=dict)
    """For each commit, who has approved it."""
    unread: dict = field(default_factory=dict)
    """For each remark that no Worker has been shown, who has made it."""

    @property
    def is_quiet(self):
        return not (self.asked or self.addressed)


@dataclass
class Oracle:
    listed: set
    rule_wants_approval: bool
    rule_in_force: bool = True
    mode: str = "auto"
    works: dict = field(default_factory=dict)

    def end_what_has_lost_its_authority(self):
        for work in self.works.values():
            if not work.has_begun or work.ended_by:
                continue
            if work.person and work.person not in self.listed:
                work.ended_by = "the removal of its person"
            elif work.is_quiet and self.mode == "off":
                work.ended_by = "the mode off"
            elif work.is_quiet and not self.rule_in_force:
                work.ended_by = "the deletion of its Rule"
            work.unread = {text: person for text, person in work.unread.items() if person in self.listed}

    def forbids(self, number, commit, has_consent):
        """Returns why that commit may not be pushed now, or an empty text."""
        work = self.works[number]
        if work.ended_by:
            return f"after {work.ended_by}"
        if work.unread:
            return "over an unread message"
        if work.asked or work.approvals.get(commit) in self.listed:
            return ""
        if work.began_under_approval or self.rule_wants_approval:
            return "without approval"
        if not has_consent:
            return "without the Reviewer's consent"
        if self.mode != "auto" or not self.rule_in_force:
            return "with no Rule or mode that permits it"
        return ""
