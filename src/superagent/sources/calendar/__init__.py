"""Reminders from iCalendar feeds."""
