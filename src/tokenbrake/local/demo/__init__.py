"""Agents on the official `openai` SDK, each run once through the brake and once straight to a simulated provider."""
