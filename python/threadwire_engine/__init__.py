"""Runs LangGraph for the gateway. It reports facts and applies writes, as `src/engines/engine.ts` describes."""
