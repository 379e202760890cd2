"""The first tables."""

from functools import partial

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
required = partial(sa.Column, nullable=False)


def upgrade() -> None:
    op.create_table(
        "attachments",
        required("id", ID),
        required("created", sa.Double()),
        required("trigger_id", sa.BigInteger()),
        required("name", sa.Text()),
        required("media_type", sa.Text()),
        required("data", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_attachments_trigger_id", "attachments", ["trigger_id"])
    op.create_table(
        "calls",
        required("id", ID),
        required("created", sa.Double()),
        sa.Column("session_id", sa.BigInteger()),
        sa.Column("task_id", sa.BigInteger()),
        required("role", sa.Text()),
        required("model", sa.Text()),
        required("inferred", sa.Boolean()),
        required("priced", sa.Boolean()),
        required("usd", sa.Double()),
        required("input_tokens", sa.BigInteger()),
        required("cached_tokens", sa.BigInteger()),
        required("output_tokens", sa.BigInteger()),
        required("events", sa.BigInteger()),
        sa.Column("seconds", sa.Double()),
        required("error", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_calls_task_id", "calls", ["task_id"])
    op.create_table(
        "cards",
        required("id", ID),
        required("created", sa.Double()),
        required("kind", sa.Text()),
        required("row_id", sa.BigInteger()),
        required("room", sa.Text()),
        required("circle", sa.Text()),
        required("terms", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_cards_kind_row_id", "cards", ["kind", "row_id"])
    op.create_table(
        "effects",
        required("id", ID),
        required("created", sa.Double()),
        required("key", sa.Text()),
        required("kind", sa.Text()),
        required("lane", sa.Text()),
        sa.Column("task_id", sa.BigInteger()),
        required("payload", sa.JSON()),
        required("state", sa.Text()),
        required("uncertain", sa.Boolean()),
        required("attempts", sa.BigInteger()),
        required("retry_at", sa.Double()),
        required("error", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_effects_key", "effects", ["key"], unique=True)
    op.create_index("ix_effects_state_lane_id", "effects", ["state", "lane", "id"])
    op.create_index("ix_effects_task_id", "effects", ["task_id"])
    op.create_table(
        "entries",
        required("id", ID),
        required("created", sa.Double()),
        required("session_id", sa.BigInteger()),
        required("kind", sa.Text()),
        required("text", sa.Text()),
        required("data", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_entries_session_id_id", "entries", ["session_id", "id"])
    op.create_table(
        "events",
        required("id", ID),
        required("created", sa.Double()),
        required("session_id", sa.BigInteger()),
        required("text", sa.Text()),
        sa.Column("trigger_id", sa.BigInteger()),
        sa.Column("report_id", sa.BigInteger()),
        required("rank", sa.BigInteger()),
        sa.Column("due", sa.Double()),
        required("state", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_events_report_id", "events", ["report_id"])
    op.create_index("ix_events_session_id_state_rank_id", "events", ["session_id", "state", "rank", "id"])
    op.create_index("ix_events_trigger_id", "events", ["trigger_id"])
    op.create_table(
        "incidents",
        required("id", ID),
        required("created", sa.Double()),
        required("key", sa.Text()),
        required("text", sa.Text()),
        required("alerted", sa.Boolean()),
        sa.Column("ended", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_incidents_ended", "incidents", ["ended"])
    op.create_index("ix_incidents_key", "incidents", ["key"])
    op.create_table(
        "jobs",
        required("id", ID),
        required("created", sa.Double()),
        required("key", sa.Text()),
        required("kind", sa.Text()),
        required("label", sa.Text()),
        required("arguments", sa.JSON()),
        required("task_id", sa.BigInteger()),
        sa.Column("session_id", sa.BigInteger()),
        required("machine", sa.Text()),
        sa.Column("after", sa.BigInteger()),
        required("call", sa.JSON()),
        required("awaited", sa.Boolean()),
        required("state", sa.Text()),
        required("pinned", sa.JSON()),
        required("output", sa.Text()),
        required("ok", sa.Boolean()),
        sa.Column("ended", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_session_id_awaited", "jobs", ["session_id", "awaited"])
    op.create_index("ix_jobs_state_machine", "jobs", ["state", "machine"])
    op.create_index("ix_jobs_task_id", "jobs", ["task_id"])
    op.create_table(
        "machines",
        required("id", ID),
        required("created", sa.Double()),
        required("name", sa.Text()),
        sa.Column("owner", sa.Text()),
        sa.Column("token_hash", sa.Text()),
        required("link", sa.Text()),
        required("seen", sa.Double()),
        required("traits", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_machines_name", "machines", ["name"], unique=True)
    op.create_index("ix_machines_token_hash", "machines", ["token_hash"])
    op.create_table(
        "notes",
        required("id", ID),
        required("created", sa.Double()),
        required("text", sa.Text()),
        required("person", sa.Text()),
        required("room", sa.Text()),
        required("circle", sa.Text()),
        required("trigger_id", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_notes_trigger_id", "notes", ["trigger_id"])
    op.create_table(
        "presence",
        required("person", sa.Text()),
        required("circle", sa.Text()),
        required("seen", sa.Double()),
        sa.PrimaryKeyConstraint("person", "circle"),
    )
    op.create_table(
        "proposals",
        required("id", ID),
        required("created", sa.Double()),
        required("task_id", sa.BigInteger()),
        required("job_id", sa.BigInteger()),
        required("repo", sa.Text()),
        required("title", sa.Text()),
        required("body", sa.Text()),
        required("commit", sa.Text()),
        required("base", sa.Text()),
        required("branch", sa.Text()),
        sa.Column("bundle", sa.LargeBinary()),
        required("diff", sa.Text()),
        required("proof", sa.JSON()),
        required("fingerprint", sa.JSON()),
        required("draft", sa.Boolean()),
        required("quiet", sa.Boolean()),
        required("state", sa.Text()),
        required("url", sa.Text()),
        required("thread", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_proposals_repo_state", "proposals", ["repo", "state"])
    op.create_index("ix_proposals_task_id", "proposals", ["task_id"])
    op.create_table(
        "reminders",
        required("id", ID),
        required("created", sa.Double()),
        required("text", sa.Text()),
        required("person", sa.Text()),
        required("room", sa.Text()),
        required("circle", sa.Text()),
        required("trigger_id", sa.BigInteger()),
        required("cron", sa.Text()),
        required("due", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_reminders_person", "reminders", ["person"])
    op.create_index("ix_reminders_trigger_id", "reminders", ["trigger_id"])
    op.create_table(
        "reports",
        required("id", ID),
        required("created", sa.Double()),
        required("task_id", sa.BigInteger()),
        required("outcome", sa.Text()),
        required("summary", sa.Text()),
        required("footer", sa.Text()),
        required("room", sa.Text()),
        sa.Column("trigger_id", sa.BigInteger()),
        required("sent", sa.Boolean()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_reports_task_id", "reports", ["task_id"])
    op.create_table(
        "requests",
        required("id", ID),
        required("created", sa.Double()),
        required("task_id", sa.BigInteger()),
        required("trigger_id", sa.BigInteger()),
        required("answered", sa.Boolean()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_requests_task_id_trigger_id", "requests", ["task_id", "trigger_id"], unique=True)
    op.create_index("ix_requests_trigger_id", "requests", ["trigger_id"])
    op.create_table(
        "revisions",
        required("id", ID),
        required("created", sa.Double()),
        required("kind", sa.Text()),
        required("name", sa.Text()),
        required("text", sa.Text()),
        required("author", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_revisions_kind_name_id", "revisions", ["kind", "name", "id"])
    op.create_table(
        "sessions",
        required("id", ID),
        required("created", sa.Double()),
        required("role", sa.Text()),
        required("key", sa.Text()),
        sa.Column("task_id", sa.BigInteger()),
        sa.Column("parent_id", sa.BigInteger()),
        required("closed", sa.Boolean()),
        required("slot", sa.Text()),
        required("version", sa.BigInteger()),
        required("steps", sa.BigInteger()),
        required("fumbles", sa.BigInteger()),
        required("strikes", sa.BigInteger()),
        required("failures", sa.BigInteger()),
        sa.Column("failing_since", sa.Double()),
        required("retry_at", sa.Double()),
        required("batch_limit", sa.BigInteger()),
        required("first_entry", sa.BigInteger()),
        required("preamble", sa.Text()),
        required("tokens", sa.BigInteger()),
        required("facts", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_sessions_role_key", "sessions", ["role", "key"], unique=True)
    op.create_index("ix_sessions_slot_id", "sessions", ["slot", "id"])
    op.create_index("ix_sessions_task_id", "sessions", ["task_id"])
    op.create_table(
        "sources",
        required("name", sa.Text()),
        sa.Column("cursor", sa.JSON(none_as_null=True)),
        sa.Column("heard", sa.Double()),
        required("fault", sa.Text()),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "spend",
        required("day", sa.Text()),
        required("role", sa.Text()),
        required("inferred", sa.Boolean()),
        required("usd", sa.Double()),
        required("calls", sa.BigInteger()),
        required("input_tokens", sa.BigInteger()),
        required("cached_tokens", sa.BigInteger()),
        required("output_tokens", sa.BigInteger()),
        required("unpriced_tokens", sa.BigInteger()),
        sa.PrimaryKeyConstraint("day", "role", "inferred"),
    )
    op.create_table(
        "subscriptions",
        required("room", sa.Text()),
        required("thread", sa.Text()),
        required("task_id", sa.BigInteger()),
        sa.PrimaryKeyConstraint("room", "thread", "task_id"),
    )
    op.create_index("ix_subscriptions_task_id", "subscriptions", ["task_id"])
    op.create_table(
        "tasks",
        required("id", ID),
        required("created", sa.Double()),
        required("title", sa.Text()),
        required("brief", sa.Text()),
        required("trigger_id", sa.BigInteger()),
        required("session_id", sa.BigInteger()),
        sa.Column("requester", sa.Text()),
        required("room", sa.Text()),
        required("circle", sa.Text()),
        required("quiet", sa.Boolean()),
        sa.Column("rule", sa.Text()),
        required("state", sa.Text()),
        required("waiting_for", sa.Text()),
        required("reason", sa.Text()),
        required("question", sa.Text()),
        sa.Column("deadline", sa.Double()),
        sa.Column("ended", sa.Double()),
        required("told", sa.JSON()),
        required("dismissed", sa.Boolean()),
        required("usd", sa.Double()),
        required("unpriced_tokens", sa.BigInteger()),
        sa.Column("repo", sa.Text()),
        required("pull_request", sa.Text()),
        sa.Column("machine", sa.Text()),
        required("workspace", sa.Text()),
        required("checkout", sa.JSON()),
        required("recalled", sa.JSON()),
        required("ci_failures", sa.JSON()),
        required("progress", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_tasks_ended", "tasks", ["ended"])
    op.create_index("ix_tasks_state_id", "tasks", ["state", "id"])
    op.create_index("ix_tasks_trigger_id", "tasks", ["trigger_id"])
    op.create_table(
        "timers",
        required("kind", sa.Text()),
        required("key", sa.Text()),
        required("due", sa.Double()),
        sa.PrimaryKeyConstraint("kind", "key"),
    )
    op.create_index("ix_timers_due", "timers", ["due"])
    op.create_table(
        "tokens",
        required("id", ID),
        required("created", sa.Double()),
        required("hash", sa.Text()),
        required("person", sa.Text()),
        sa.Column("parent_hash", sa.Text()),
        sa.Column("expires", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_tokens_hash", "tokens", ["hash"], unique=True)
    op.create_table(
        "triggers",
        required("id", ID),
        required("created", sa.Double()),
        required("key", sa.Text()),
        required("room", sa.Text()),
        required("thread", sa.Text()),
        required("kind", sa.Text()),
        required("sender", sa.Text()),
        required("sender_name", sa.Text()),
        required("text", sa.Text()),
        required("time", sa.Double()),
        required("url", sa.Text()),
        required("commit", sa.Text()),
        required("address", sa.JSON()),
        required("has_attachments", sa.Boolean()),
        sa.Column("original_id", sa.BigInteger()),
        required("bot", sa.Boolean()),
        required("own", sa.Boolean()),
        required("circle", sa.Text()),
        sa.Column("person", sa.Text()),
        required("explicit", sa.Boolean()),
        required("visible", sa.Boolean()),
        sa.Column("decision", sa.Text()),
        required("reason", sa.Text()),
        required("answered", sa.Boolean()),
        sa.Column("task_id", sa.BigInteger()),
        required("plan", sa.JSON()),
        sa.Column("mark", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_triggers_decision_id", "triggers", ["decision", "id"])
    op.create_index("ix_triggers_key", "triggers", ["key"], unique=True)
    op.create_index("ix_triggers_mark", "triggers", ["mark"])
    op.create_index("ix_triggers_original_id", "triggers", ["original_id"])
    op.create_index("ix_triggers_room_id", "triggers", ["room", "id"])
    op.create_index("ix_triggers_room_thread_id", "triggers", ["room", "thread", "id"])
    op.create_index("ix_triggers_sender_created", "triggers", ["sender", "created"])
    op.create_index("ix_triggers_task_id", "triggers", ["task_id"])
    op.create_table(
        "wakes",
        required("kind", sa.Text()),
        required("key", sa.Text()),
        required("since", sa.Double()),
        sa.PrimaryKeyConstraint("kind", "key"),
    )
    _index_cards()


def _index_cards() -> None:
    if op.get_bind().dialect.name != "sqlite":
        op.execute("CREATE INDEX cards_text ON cards USING gin (string_to_array(terms, ' '))")
        return
    op.execute(
        "CREATE VIRTUAL TABLE cards_text USING fts5"
        "(terms, content=cards, content_rowid=id, detail=none, tokenize=ascii)"
    )
    op.execute(
        "CREATE TRIGGER card_added AFTER INSERT ON cards BEGIN"
        " INSERT INTO cards_text(rowid, terms) VALUES (new.id, new.terms); END"
    )
    op.execute(
        "CREATE TRIGGER card_deleted AFTER DELETE ON cards BEGIN"
        " INSERT INTO cards_text(cards_text, rowid, terms) VALUES ('delete', old.id, old.terms); END"
    )
