"""Gives a Session the results of the Jobs that its last reply has started."""

from dataclasses import dataclass

import sqlalchemy as sa

from superagent.domain import ids
from superagent.loop import batch, transcript
from superagent.loop.model import Model
from superagent.store.kinds import JobKind, JobState
from superagent.store.tables import Image, Job, Session
from superagent.store.transaction import Tx
from superagent.util import phrases
from superagent.util.text import clip_output, shares

FOREGROUND_SECONDS = 5
"""A Job that takes longer goes on in the background, and its result arrives as an Event."""
_JOBS_OF_NEW_PICTURES = (
    sa.select(Image.job_id)
    .join(Job, Job.id == Image.job_id)
    .where(Job.session_id == sa.bindparam("session"), ~Image.shown)
    .order_by(Image.job_id)
    .limit(batch.MAX_IMAGES)
)


@dataclass(frozen=True)
class WaitForJobs:
    """The turn goes on when a Job has ended, or after this many seconds."""

    seconds: float


@dataclass(frozen=True)
class Rest:
    """The Session does nothing until it is woken."""


def collect(tx: Tx, session: Session, model: Model) -> WaitForJobs | Rest | None:
    """Adds the results to the transcript. If it is too early for that, it returns how to wait."""
    awaited = tx.find(Job, session_id=session.id, awaited=True)
    if not awaited:
        _add_pictures(tx, session, model)
        return None
    unfinished = [job for job in awaited if job.state is not JobState.DONE]
    if any(job.kind is JobKind.PROOF for job in unfinished) and batch.first_due(tx, session) is None:
        return Rest()  # With nothing new to read, a step could only say that it waits for the Proof.
    seconds_left = awaited[0].created + FOREGROUND_SECONDS - tx.now
    if unfinished and seconds_left > 0:
        return WaitForJobs(seconds_left)
    _add_results(tx, session, model, awaited)
    _add_pictures(tx, tx.get(Session, session.id), model)
    return None


def _add_results(tx: Tx, session: Session, model: Model, jobs: list[Job]) -> None:
    texts = [_result_of(job) for job in jobs]
    sizes = shares([len(text) for text in texts], batch.chars_per_step(model))
    tokens = session.tokens
    for job, text, size in zip(jobs, texts, sizes, strict=True):
        assert job.call
        tokens += transcript.add_result(tx, session.id, job.call, clip_output(text, size))
        tx.update(Job, job.id, awaited=False)
    tx.update(Session, session.id, tokens=tokens, version=session.version + 1)


def _add_pictures(tx: Tx, session: Session, model: Model) -> None:
    """Shows the pictures of the Jobs that have ended, also of those that did so in the background."""
    if not (session.task_id and model.takes_images):
        return
    job_ids = list(tx.connection.scalars(_JOBS_OF_NEW_PICTURES, {"session": session.id}))
    if job_ids:
        tokens = transcript.add_input(tx, session.id, "The images that you read:", read=job_ids)
        tx.update_where(Image, Image.job_id.in_(job_ids), shown=True)
        tx.update(Session, session.id, tokens=session.tokens + tokens, version=session.version + 1)


def _result_of(job: Job) -> str:
    return job.output if job.state is JobState.DONE else phrases.STILL_RUNNING(job=ids.name(Job, job.id))
