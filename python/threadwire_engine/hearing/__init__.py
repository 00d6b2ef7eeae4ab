"""Turns what happens in a run into the facts and questions of `src/engines/facts.ts`."""
